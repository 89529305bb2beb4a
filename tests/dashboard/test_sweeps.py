from playwright.sync_api import expect

from tests.dashboard.visits import click, expect_status, lines

MARKUP = "<img src=x onerror=alert(1)>"
JOB = {"trainer": "text_recognition", "dataset": "words", "preset": "tiny"}


def test_a_grid_shows_its_curves_table_and_best_trial(api, visit):
    grid = {
        "name": MARKUP,
        "job": JOB | {"config": {"steps": 2, "evaluate_every": 1}},
        "space": {"seed": {"choices": [0, 1]}},
        "metric": "validation/loss",
        "sampler": "grid",
    }
    sweep_id = api.call("POST", "/sweeps", json=grid)["id"]
    sweep = api.read(f"/sweeps/{sweep_id}", wait=120)
    page = visit.open("#/sweeps")
    click(page, MARKUP, "link")
    expect_status(page, "Succeeded")
    expect(page.get_by_role("row").filter(has_text="±")).to_contain_text("2 of 2")
    curves = [api.curves(trial["job"])["validation/loss"] for trial in sweep["trials"]]
    assert lines(page, "validation/loss") == curves
    with page.expect_download() as saved:
        click(page, "CSV")
    assert saved.value.path().read_bytes() == api.get(f"/sweeps/{sweep_id}?format=csv").content
    page.locator("a.dot.leading").click()
    page.wait_for_url(f"**/#/jobs/{sweep['best']}")
    click(page, sweep_id, "link")

    click(page, "Delete")
    page.get_by_role("checkbox").check()
    click(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text("No sweeps yet")).to_be_visible()
    assert api.get(f"/jobs/{sweep['best']}").status_code == 404
