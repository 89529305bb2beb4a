"""The table of jobs, comparing, and the whole on other screens."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.visits import chart, click, expect_lines, expect_status, lines


def names(page):
    return page.locator("tbody a.name")


def test_ten_thousand_jobs_are_paged_searched_filtered_and_sorted(visit, store):
    scores = {n: {"validation/accuracy": 1 - abs(n - 4321) / 10_000} for n in range(1, 10_000, 10)}
    store.add_jobs(
        {
            "id": f"{number:012x}",
            "name": f"bulk-{number}",
            "status": "failed" if number == 77 else "succeeded",
            "result": scores.get(number),
        }
        for number in range(10_000)
    )
    page = visit.open()
    expect(names(page)).to_have_count(50)
    expect(names(page).first).to_have_text("bulk-9999")
    click(page, "Next")
    expect(names(page).first).to_have_text("bulk-9949")
    click(page, "Previous")
    expect(names(page).first).to_have_text("bulk-9999")
    page.get_by_label("Search").fill("bulk")  # Other trainers' scores have other scales.
    click(page, "Best score")
    expect(names(page).first).to_have_text("bulk-4321")
    page.get_by_label("Search").fill("BULK-77")
    page.get_by_role("radio", name="Failed").check()
    expect(names(page)).to_have_text(["bulk-77"])
    page.reload()
    expect(names(page)).to_have_text(["bulk-77"])
    expect(page.get_by_role("radio", name="Failed")).to_be_checked()


def test_predictions_can_be_hidden(visit, store):
    kinds = ["train", "evaluate", "predict"]
    store.add_jobs(
        {"id": f"c1d00000000{at}", "name": f"kind-{kind}", "kind": kind}
        for at, kind in enumerate(kinds)
    )
    page = visit.open("#/jobs?q=kind-")
    expect(names(page)).to_have_count(3)
    page.get_by_label("Kind", exact=True).select_option(label="No predictions")
    expect(names(page)).to_have_text(["kind-evaluate", "kind-train"])
    page.reload()
    expect(names(page)).to_have_text(["kind-evaluate", "kind-train"])


def test_a_whole_percentage_is_not_rounded_below_itself(visit, store):
    progress = {"step": 29, "total_steps": 100}
    store.add_jobs([{"id": "29000000000a", "status": "paused", "progress": progress}])
    expect(visit.open("#/jobs?q=29000000000a").locator(".progress")).to_have_text("29%")


def test_the_table_is_live_and_keeps_the_focus(visit, api, park):
    first = park(name="live-1")
    page = visit.open("#/jobs?q=live-")
    expect(page.locator("tbody")).to_contain_text(api.read(f"/jobs/{first}")["waiting_for"])
    page.keyboard.press("j")
    park(name="live-2")
    api.act(first, "cancel")
    expect(page.locator("tbody .status")).to_have_text(["Queued", "Cancelled"])
    expect(page.get_by_role("link", name="live-1")).to_be_focused()


def test_two_jobs_are_compared_by_keyboard_and_one_is_deleted_meanwhile(visit, api):
    jobs = [
        api.train("words", {"steps": 4, "log_every": 2, "optimizer": {"lr": lr}}, name=f"pair {lr}")
        for lr in (0.01, 0.003)
    ]
    results = [api.wait(job)["result"] for job in reversed(jobs)]
    page = visit.open()
    page.get_by_label("Search").wait_for()
    page.keyboard.type("/pair")
    expect(names(page)).to_have_count(2)
    page.get_by_label("Search").blur()
    page.keyboard.type("jxjxc")

    assert lines(page) == [api.curves(job)["train/loss"] for job in reversed(jobs)]
    settings, scores = page.locator("tbody").all()
    expect(settings.locator("td")).to_have_text(["optimizer.lr", "0.003", "0.01"])
    shown = scores.get_by_role("row").filter(has_text="test/loss").locator("td").all_inner_texts()
    wanted = [result["test/loss"] for result in results]
    assert list(map(float, shown[1:])) == pytest.approx(wanted, rel=1e-3)

    visit.provoke(f"404.*/jobs/{jobs[0]}$")
    api.call("DELETE", f"/jobs/{jobs[0]}")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # It looks at once.
    expect(page.get_by_text(f"There is no job {jobs[0]}")).to_be_visible()
    expect_lines(page, lambda *left: len(left) == 1)
    with page.expect_response(re.compile(f"{jobs[1]}.*until_step")):
        chart(page).locator(".plot").press("+")
    assert not [url for url in visit.requests if jobs[0] in url and "until_step" in url]
    visit.leave()  # The dashboard keeps its selection.


def test_ten_tabs_all_stay_live(visit, api, park):
    path = f"#/jobs/{park()}/log"
    pages = [visit.open(path), *(visit.open_beside(path) for _ in range(9))]
    for page in pages:
        expect_status(page, "Queued")
    click(pages[-1], "Pause")
    for page in pages:
        expect_status(page, "Paused")


@pytest.fixture
def phone(visit):
    desktop, session = visit.tab.viewport_size, visit.context.new_cdp_session(visit.tab)
    visit.tab.set_viewport_size({"width": 360, "height": 740})
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    yield visit
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": False})
    visit.tab.set_viewport_size(desktop)


def test_no_page_is_wider_than_a_phone(phone, server, trained, park):
    park(name="a-very-long-name-" * 11, tags=["a-long-tag-" * 9])
    page = phone.open("#/jobs")
    assert page.evaluate("matchMedia('(pointer: coarse)').matches")
    job = f"#/jobs/{trained['id']}"
    for path, content in {
        "#/jobs": "tbody tr",
        job: ".chart",
        f"{job}/previews": ".records",
        f"{job}/log": ".log div",
        f"{job}/config": ".columns",
        f"{job}/files": ".path",
        f"#/compare?jobs={trained['id']}": ".comparison .chart",
        "#/new": ".composer",
        "#/datasets": "tbody tr",
        "#/workers": ".device",
        "docs": ".reference",
    }.items():
        page.goto(f"{server.url}/{path}")
        page.locator(content).first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    page = visit.open("#/workers")
    assert not is_dark(page)
    page.emulate_media(color_scheme="dark")
    assert is_dark(page)
    click(page, "Light or dark")
    assert not is_dark(page)
    page.goto(f"{visit.url}/docs")
    assert not is_dark(page)
    page.emulate_media(color_scheme="light")
