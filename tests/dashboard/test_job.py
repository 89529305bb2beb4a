"""One job's page."""

import json
import pkgutil
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.visits import chart, click, drop, expect_lines, expect_status, job_in, lines
from tests.support.services import eventually
from trainers.engine.contract import SAMPLES
from trainers.registry import TRAINERS


def test_zoom_scale_and_smoothing_are_kept_in_the_address(visit, api, trained):
    stored = api.curves(trained["id"])["train/loss"]
    page = visit.open(f"#/jobs/{trained['id']}")
    assert lines(page) == [stored]

    box = chart(page).locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + 50)
    expect(chart(page).locator(".tip")).to_contain_text("Step 12")
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 50, steps=4)
    with page.expect_request(re.compile("after_step=11&until_step=25")):
        page.mouse.up()
    click(chart(page), "log")
    page.get_by_label("Smoothing").fill("0.5")

    shared = visit.open(page.url.removeprefix(f"{visit.url}/"))
    (line,) = lines(shared)
    assert [step for step, _ in line] == list(range(11, 26))
    weights = [0.5**age for age in range(24, -1, -1)]
    mean = sum(w * value for w, (_, value) in zip(weights, stored[:25], strict=True)) / sum(weights)
    assert line[-1][1] == pytest.approx(mean)
    assert chart(shared).locator(".plot").evaluate("plot => plot.layout.yaxis.type") == "log"

    chart(shared).locator(".plot").press("0")
    expect_lines(shared, lambda line: len(line) == len(stored))


def test_zooming_into_a_long_run_shows_the_points_that_the_overview_left_out(visit, api, store):
    job = store.job_with_losses([1 + step % 7 for step in range(1, 20_001)])
    page = visit.open(f"#/jobs/{job}")
    assert len(lines(page)[0]) <= 1000
    for _ in range(6):
        chart(page).locator(".plot").press("+")
    first, last = map(int, re.search(r"steps=(\d+)-(\d+)", page.url).groups())
    wanted = {(step, 1 + step % 7) for step in range(first, last + 1)}
    expect_lines(page, wanted.issubset)


def test_previews_follow_the_slider(visit, api, trained):
    page = visit.open(f"#/jobs/{trained['id']}/previews")
    expect(page.locator(".gallery img")).to_have_attribute("src", re.compile("000000040.png"))
    page.get_by_role("slider").press("Home")
    expect(page.locator(".gallery img")).to_have_attribute("src", re.compile("000000010.png"))
    sample = api.get(f"/jobs/{trained['id']}/artifacts/previews/readings/000000010.txt").text
    expect(page.locator("tbody tr").first.locator("td")).to_have_text(
        sample.splitlines()[1].split("\t")
    )
    assert page.url.endswith("?step=10")


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_trainer_has_a_form_curves_and_previews_that_play(visit, api, tmp_path, trainer):
    pkgutil.resolve_name(TRAINERS[trainer].write_sample)(tmp_path, SAMPLES)
    request = {"trainer": trainer, "preset": "tiny", "dataset": str(tmp_path)}
    page = visit.open("#/new?request=" + json.dumps(request))
    page.get_by_label("steps", exact=True).fill("2")
    click(page, "Start the job")
    job = api.wait(job_in(page))["id"]
    assert lines(page) == [api.curves(job)["train/loss"]]

    previews = api.read(f"/jobs/{job}/artifacts", prefix="previews/")["items"]
    click(page, "Previews", "link")
    expect(page.locator(".gallery .panel")).to_have_count(sum(p["step"] == 2 for p in previews))
    for shown in page.locator(".stage > *").all():
        eventually(lambda shown=shown: shown.evaluate("e => e.naturalWidth ?? e.videoWidth"))

    if TRAINERS[trainer].predicts_from == "prompt":
        click(page, "Try it", "link")
        page.get_by_label("Prompt").fill("{a person walks}")
        click(page, "Generate")
        eventually(lambda: page.locator("video").evaluate("video => video.videoWidth"))


def test_an_image_is_read_as_the_api_reads_it(visit, api, trained, words, tmp_path):
    image = min(words.rglob("*.jpg"))
    answer = api.call("POST", f"/predict?weights={trained['id']}@10", content=image.read_bytes())
    (wanted,) = answer["answers"]
    page = visit.open(f"#/jobs/{trained['id']}/try")
    page.get_by_label("Checkpoint").select_option(label="Step 10")
    drop(page, image)
    expect(page.locator(".reading output")).to_have_text(wanted["text"] or "No text")
    expect(page.locator(".reading")).to_contain_text(f"{wanted['confidence']:.1%} confident")
    expect(page.get_by_text(f"From {trained['id']}@10")).to_be_visible()

    visit.provoke("422.*/predict")
    (tmp_path / "notes.txt").write_text("no picture")
    page.locator("[type=file]").set_input_files(tmp_path / "notes.txt")
    expect(page.get_by_role("alert")).to_contain_text("no images")


def test_the_log_and_the_files_are_the_job_s(visit, api, trained):
    job = trained["id"]
    page = visit.open(f"#/jobs/{job}/log")
    expect(page.locator(".log div")).to_have_count(len(api.log(job).splitlines()))
    page.locator(".log").scroll_into_view_if_needed()
    expect(page.locator(".log div").last).to_be_in_viewport()

    click(page, "Files", "link")
    with page.expect_download() as download:
        page.get_by_role("link", name="Weights").first.click()
    wanted = api.get(f"/jobs/{job}/weights", params={"checkpoint": "last"}).content
    assert download.value.path().read_bytes() == wanted
    with page.expect_download() as download:
        click(page, "data_report.json", "link")
    assert json.loads(download.value.path().read_text())["splits"]["train"] > 0


def test_a_failure_s_cause_is_at_the_top_and_skipped_data_is_listed(visit, api, own_words):
    with open(own_words / "gt_train.txt", "a") as labels:
        labels.write("train/gone.jpg\tgone\n")
    job = api.wait(api.train(own_words, {"optimizer": {"lr": 1e30}}), "failed")
    page = visit.open(f"#/jobs/{job['id']}/data")
    expect(page.get_by_role("alert")).to_contain_text(job["error"]["message"])
    expect(page.locator(".notes")).to_contain_text("skipped 1 ")
    page.locator(".tab summary").click()
    expect(page.get_by_text("gone.jpg")).to_be_visible()


def test_a_notice_appears_while_the_page_is_open(visit, api):
    job = api.wait(api.train("words", {"steps": 2}, resources={"devices": 2}))["id"]
    page = visit.open(f"#/jobs/{job}/config")
    expect_status(page, "Succeeded")
    api.act(job, "resume", config={"steps": 4}, resources={"devices": 1})
    expect(page.locator(".notes")).to_contain_text("other arithmetic: ranks 2 -> 1")


def test_a_clone_has_the_same_settings_and_can_be_renamed_lengthened_and_deleted(
    visit, api, trained
):
    page = visit.open(f"#/jobs/{trained['id']}/config")
    click(page, "Clone")
    expect(page.get_by_label("optimizer.lr")).to_have_value("0.002")
    expect(page.get_by_label("batch_size")).to_have_value("")
    click(page, "Start the job")
    clone = api.wait(job_in(page))
    assert (clone["config"], clone["tags"]) == (trained["config"], trained["tags"])

    click(page, "Edit")
    page.get_by_label("Name").fill("second")
    click(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("second")
    click(page, "Train longer")
    page.get_by_label("Total steps").fill("45")
    click(page, "Resume")
    expect_lines(page, lambda line: line[-1][0] == 45)
    expect_status(page, "Succeeded")

    visit.provoke(f"404.*{clone['id']}")
    click(page, "Delete")
    click(page.get_by_role("dialog"), "Delete")
    page.wait_for_url("**/#/jobs")
    page.go_back()
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


def test_an_evaluation_shows_its_scores_and_rows(visit, api, trained):
    page = visit.open(f"#/jobs/{trained['id']}/config")
    click(page, "Evaluate", "link")
    click(page, "Start the job")
    result = api.wait(job_in(page))["result"]
    expect(page.locator(".scores")).to_contain_text(f"samples{result['test/samples']}")
    expect(page.get_by_role("cell", name="test/00000.jpg")).to_be_visible()


def test_a_table_of_rows_too_long_to_read_whole_says_where_it_ends(visit, store, tmp_path):
    job = store.prediction_with_rows([{"vector": " " * 50_000}] * 4, tmp_path / "rows.jsonl")
    page = visit.open(f"#/jobs/{job}")
    expect(page.get_by_text("The first 2 rows.")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(2)


def test_behind_a_proxy_that_adds_a_path_every_request_stays_under_it(visit, trained):
    def forward(route):
        route.continue_(url=route.request.url.replace("/proxy/", "/"))

    with visit.tab.route("**/proxy/**", forward), visit.tab.expect_request("**/notices"):
        page = visit.open(f"proxy/#/jobs/{trained['id']}/config")
        expect(page.get_by_role("heading", name="Config")).to_be_visible()
        visit.leave()
    assert [url for url in visit.requests if "/proxy/" not in url] == []
