"""A first day with a server."""

import re
import signal

from playwright.sync_api import expect

from tests.dashboard.visits import chart, click, expect_lines, expect_status, job_in, lines
from tests.support.daemons import TOKEN, Server
from tests.support.services import eventually


def see_the_loss_grow(page):
    last = lines(page)[0][-1][0]
    expect_lines(page, lambda line: line[-1][0] > last)


def test_a_job_is_submitted_watched_paused_and_followed_through_a_crash(visiting, server):
    link = eventually(lambda: re.search(r"#code=\S+", server.log.read_text()))[0]
    visit = visiting(server, token=None)
    page = visit.open(link)
    expect(page.get_by_role("button", name="Sign out (admin, admin)")).to_be_visible()
    assert "code" not in page.url

    click(page, "New job", "link")
    page.get_by_role("radio", name="Text recognition").check()
    page.get_by_role("radio", name="tiny").check()
    page.get_by_label("Dataset", exact=True).fill("words")
    page.get_by_label("steps", exact=True).fill("100000")
    expect(page.get_by_text("The server accepts this job.")).to_be_visible()
    click(page, "Start the job")
    job = job_in(page)
    see_the_loss_grow(page)

    click(page, "Pause")
    expect_status(page, "Paused")
    paused_at = server.api.read(f"/jobs/{job}")["progress"]["step"]
    click(page, "Resume")
    expect(chart(page).get_by_text("resumed")).to_be_visible()
    assert chart(page).locator(".plot").evaluate("p => p.layout.shapes[0].x0") == paused_at
    see_the_loss_grow(page)

    visit.provoke("net::ERR_(CONNECTION_|EMPTY_RESPONSE|CONTENT_LENGTH|SOCKET_)")
    server.stop(signal.SIGKILL)
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    server.start()
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    eventually(lambda: len(server.api.read(f"/jobs/{job}")["attempts"]) > 2, pause=0.25)
    see_the_loss_grow(page)

    click(page, "Cancel")
    click(page, "Cancel the job")
    expect_status(page, "Cancelled")
    # The crash cost the steps since the pause; the page holds none of them twice.
    stored = server.api.curves(job)["train/loss"]
    expect_lines(page, lambda line: line == stored)


def test_a_wrong_code_or_token_is_explained_and_the_address_survives_signing_in(
    visiting, server, trained
):
    visit = visiting(server, token=None)
    visit.provoke("401")
    page = visit.open("#code=stale")
    expect(page.get_by_role("alert")).to_contain_text("used up or too old")

    page.goto(f"{server.url}/#/jobs/{trained['id']}/config")
    page.get_by_label("Token").fill("guess")
    click(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("wrong or revoked")
    page.get_by_label("Token").fill(f" Bearer {TOKEN} ")
    click(page, "Sign in")
    expect(page.get_by_role("heading", name="Config")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_an_empty_server_without_tokens_offers_a_sample_job(visiting, tmp_path):
    with Server(tmp_path / "home", "--no-auth", "--no-worker") as server:
        page = (visit := visiting(server, token=None)).open()
        expect(page.get_by_role("heading", name="No jobs yet")).to_be_visible()
        click(page.get_by_role("region", name="Text recognition"), "Run a sample job")
        job = server.api.read(f"/jobs/{job_in(page)}")
        assert (job["preset"], job["dataset"]) == ("small", "sample-text_recognition")
        expect(page.get_by_text(f"Waiting for {job['waiting_for']}")).to_be_visible()
        visit.leave()
