"""The form for a new job."""

import json
import re
import subprocess

from playwright.sync_api import expect

from tests.support.daemons import TOKEN

FORM = "#/new?request=" + json.dumps({"trainer": "text_recognition", "dataset": "words"})


def test_a_field_shows_its_preset_s_value_and_what_is_wrong_with_another(visit):
    visit.provoke("422.*dry_run")
    page = visit.open(FORM)
    size, start = page.get_by_label("batch_size"), page.get_by_role("button", name="Start the job")
    expect(size).to_have_attribute("placeholder", "128")
    page.get_by_role("radio", name="tiny").check()
    expect(size).to_have_attribute("placeholder", "16")
    for typed, complaint in {"0": "greater than or", "1,5": "integer", "1e999": "integer"}.items():
        size.fill(typed)
        expect(start).to_be_disabled()
        expect(size).to_have_accessible_description(re.compile(complaint))
    size.fill("8")
    expect(page.get_by_text("The server accepts this job.")).to_be_visible()

    page.get_by_label("steps", exact=True).fill("5")
    page.get_by_label("epochs", exact=True).fill("2")
    expect(page.get_by_label("steps", exact=True)).to_have_value("")


def test_what_is_typed_is_read_by_the_schema_and_the_curl_command_submits_it(visit, api):
    page = visit.open(FORM)
    for section in "Text recognition settings", "Optimizer", "Validation", "Precision", "Devices":
        page.locator("summary", has_text=section).click()
    name = """it's "$(echo mine)" `too` \\n"""
    for label, typed in {
        "Name": name,
        "Tags": "2024, a b",
        "optimizer.lr": " .5e-3 ",
        "optimizer.betas": "0.8, 0.99",
        "optimizer.clip": "null",
        "charset": "0123456789",
        "log_every": "25",
        "evaluate_every": "2 epochs",
        "resources.worker": "404",
    }.items():
        page.get_by_label(label, exact=True).fill(typed)
    page.get_by_label("compile").select_option(label="false")
    expect(page.get_by_text("The server accepts this job.")).to_be_visible()
    page.reload()

    command = f"traindock() {{ echo {TOKEN}; }}; " + page.locator("aside pre").inner_text()
    answer = subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout
    job = api.read(f"/jobs/{json.loads(answer)['id']}")
    assert (job["name"], job["tags"], job["resources"]["worker"]) == (name, ["2024", "a b"], "404")
    optimizer = {"lr": 0.0005, "betas": [0.8, 0.99], "clip": None}
    config = {"charset": "0123456789", "log_every": 25, "evaluate_every": "2 epochs"}
    assert optimizer.items() <= job["config"]["optimizer"].items()
    assert (config | {"compile": False}).items() <= job["config"].items()
