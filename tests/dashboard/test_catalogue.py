"""Datasets, models and workers."""

import shutil

from playwright.sync_api import expect

from tests.dashboard.visits import click, drop


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))


def test_a_dataset_is_uploaded_with_progress_and_deleted(visit, api, words, tmp_path):
    archive = shutil.make_archive(tmp_path / "my words (2)", "zip", words)
    (tmp_path / "notes.zip").write_text("no archive")
    page = visit.open("#/datasets")
    click(page, "Upload")
    dialog = page.get_by_role("dialog")

    visit.provoke("4...*/datasets/notes")
    dialog.locator("[type=file]").set_input_files(tmp_path / "notes.zip")
    click(dialog, "Upload")
    expect(dialog.get_by_role("alert")).to_contain_text("zip")

    dialog.locator("[type=file]").set_input_files(archive)
    expect(dialog.get_by_label("Name")).to_have_value("my-words-2-")
    dialog.get_by_label("Name").fill("words")
    click(dialog, "Upload")
    expect(dialog.get_by_role("alert")).to_contain_text("is taken")

    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 200_000}
    network = visit.context.new_cdp_session(page)
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", slow)
    dialog.get_by_role("progressbar").evaluate(
        "bar => new MutationObserver(() => (window.seen ??= []).push(+bar.ariaValueNow))"
        ".observe(bar, {attributes: true})"
    )
    dialog.get_by_label("Name").fill("signs")
    click(dialog, "Upload")
    expect(row(page, "signs")).to_contain_text("Uploaded")
    assert any(0 < percent < 100 for percent in page.evaluate("seen"))
    network.detach()

    click(page, "Delete signs")
    click(dialog, "Delete")
    expect(row(page, "signs")).to_have_count(0)
    assert api.get("/datasets/signs").status_code == 404


def test_a_checkpoint_becomes_a_model_that_is_downloaded_and_tried(visit, api, trained, words):
    page = visit.open(f"#/jobs/{trained['id']}/files")
    page.get_by_role("button", name="Save as a model").first.click()
    page.get_by_label("Name").fill("reader")
    click(page, "Save")
    expect(page.get_by_text("Saved the model reader")).to_be_visible()

    click(page, "Models", "link")
    expect(row(page, "reader")).to_contain_text("Step 40")
    with page.expect_download() as download:
        click(page, "Download reader")
    assert download.value.suggested_filename == "reader.safetensors"
    assert download.value.path().read_bytes() == api.get("/models/reader/weights").content

    click(row(page, "reader"), "Try it")
    drop(page, words / "test")
    expect(page.locator("tbody img")).to_have_count(len(list(words.glob("test/*"))))


def test_a_worker_shows_its_devices_and_is_drained(visit, api):
    page = visit.open("#/workers")
    expect(page.locator(".device b")).to_have_text(["cpu:0", "cpu:1"])
    click(page, "Drain")
    expect(page.locator(".status")).to_have_text("Draining")
    click(page, "Resume")
    expect(page.locator(".status")).to_have_text("Ready")


def test_a_model_tells_its_versions_and_is_exported_as_its_job_is(visit, api, trained):
    api.call("POST", "/models", json={"name": "shipped", "weights": trained["id"]})
    (name,) = (each["name"] for each in api.read("/workers")["items"])
    api.call("POST", f"/workers/{name}/drain", json={})
    page = visit.open("#/models")
    click(page, "About shipped")
    expect(page.get_by_role("dialog")).to_contain_text("torchvision")
    click(page, "Close")
    click(row(page, "shipped"), "Export")
    expect(page.get_by_text("No results yet")).to_be_visible()
    page.goto(f"{visit.url}/#/jobs/{trained['id']}/config")
    click(page, "Export")
    expect(page.get_by_text("No results yet")).to_be_visible()
    exports = api.read("/jobs", kind="export")["items"]
    assert [job["weights"] for job in exports] == [trained["id"], "shipped"]
    visit.leave()  # Or it would ask for a job that is gone.
    for job in exports:
        api.call("DELETE", f"/jobs/{job['id']}")
    api.call("POST", f"/workers/{name}/resume")
