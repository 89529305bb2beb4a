"""What a page may run, and who may read what."""

import json
import re
import shutil

import httpx
from playwright.sync_api import expect

from app.routes import dashboard
from tests.dashboard.visits import chart, click, lines

MARKUP = '<img src=x onerror="alert(1)"><a href="/x">b</a>'
FOLLOWER = """<!doctype html>
<link rel="icon" href="data:,"><ol></ol><output></output>
<script type="module">
  const links = await (await fetch("links.json")).json();
  const events = new EventSource(links.events);
  events.addEventListener("metrics", ({ data }) => {
    const { step, values } = JSON.parse(data);
    if ("train/loss" in values) {
      document.querySelector("ol").appendChild(document.createElement("li")).append(step);
    }
  });
  events.addEventListener("end", async () => {
    events.close();
    document.querySelector("output").append((await (await fetch(links.metrics)).json()).status);
  });
</script>
"""


def test_names_tags_labels_and_logs_stay_text(visit, api, trained, own_words):
    with open(own_words / "gt_train.txt", "a") as labels:
        labels.write(f"{MARKUP}.jpg\tword\n")
    job = api.wait(api.train(own_words, {"steps": 10}, name=MARKUP, tags=[MARKUP]))["id"]
    page = visit.open("#/jobs?q=onerror")
    expect(page.locator("tbody .title > *")).to_have_text([MARKUP, MARKUP])
    for tab, holder in {"log": ".log", "data": ".sample"}.items():
        page.goto(f"{visit.url}/#/jobs/{job}/{tab}")
        expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        expect(page.locator(holder)).to_contain_text("<img src=x")
    page.goto(f"{visit.url}/#/compare?jobs={job}")
    lines(page)
    page.goto(f"{visit.url}/#/compare?jobs={job},{trained['id']}")
    expect(page.locator(".legend li")).to_have_count(2)
    lines(page)
    box = chart(page).locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 10 / 41, box["y"] + 40)
    expect(chart(page).locator(".tip")).to_contain_text(MARKUP)
    expect(page.locator("main img, main a[href='/x']")).to_have_count(0)


def test_the_policy_stops_markup_that_did_get_in(visit):
    page = visit.open("#/workers")
    stopped = page.evaluate(
        """() => new Promise((resolve) => {
          const stopped = [];
          document.addEventListener("securitypolicyviolation", (event) => {
            if (stopped.push(event.effectiveDirective) === 2) resolve(stopped.sort());
          });
          const markup = "<style>b{}</style><b onclick='window.ran = true'></b>";
          document.body.insertAdjacentHTML("beforeend", markup);
          document.body.lastChild.click();
        })"""
    )
    assert stopped == ["script-src-attr", "style-src-elem"]
    assert page.evaluate("window.ran") is None
    visit.errors[:] = [error for error in visit.errors if "Content Security Policy" not in error]
    visit.leave()


def test_an_artifact_opened_as_a_page_cannot_reach_the_token(visit, api, trained):
    link = api.call("POST", f"/jobs/{trained['id']}/links")["link"]
    page = visit.open(f"jobs/{trained['id']}/artifacts/previews/readings/000000010.txt?link={link}")
    assert page.evaluate("origin") == "null"
    visit.provoke("404.*favicon")


def folder_in(page):
    (folder,) = set(re.findall(r'"(dashboard/\w+)/', page))
    return folder


def test_only_the_dashboard_s_own_files_are_served_and_kept_under_their_version(server):
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        folder = folder_in(stranger.get("/").text + stranger.get("/docs").text)
        kept = dict.fromkeys([f"{folder}/main.js", f"{folder}/plotly.js"], "immutable")
        checked = dict.fromkeys(["/", "/docs", "/dashboard/another-version/main.js"], "no-cache")
        for path, caching in (kept | checked).items():
            headers = stranger.get(path).raise_for_status().headers
            assert "default-src 'none'; script-src 'self';" in headers["content-security-policy"]
            assert "unsafe" not in headers["content-security-policy"]
            assert headers["cache-control"].endswith(caching)
        for path in "%2e%2e/api.py", "..%2fapi.py", "lib", "%00":
            for start in "dashboard", folder:
                assert stranger.get(f"/{start}/{path}").status_code == 404


def test_a_change_to_any_file_is_a_new_version(tmp_path, monkeypatch):
    copy = shutil.copytree(dashboard.FOLDER, tmp_path / "dashboard")
    before = folder_in(dashboard.open_dashboard().body.decode())
    monkeypatch.setattr(dashboard, "FOLDER", copy)
    assert folder_in(dashboard.open_dashboard().body.decode()) == before
    (copy / "pages/job/log.js").write_text("// Upgraded.")
    assert folder_in(dashboard.open_dashboard().body.decode()) != before


def test_a_viewer_gets_no_buttons_and_is_signed_out_by_revocation(visiting, server, api, trained):
    token = api.call("POST", "/tokens", json={"name": "guest", "role": "viewer"})["token"]
    visit = visiting(server, token)
    page = visit.open(f"#/jobs/{trained['id']}/previews")
    expect(page.locator(".gallery img")).to_be_visible()
    expect(page.locator(".heading > .actions > *")).to_have_count(0)
    expect(page.get_by_role("link", name="New job")).to_have_count(0)
    visit.provoke("401")
    api.call("DELETE", "/tokens/guest")
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_api_page_needs_no_token_and_shows_every_route(visiting, server, api):
    page = visiting(server, token=None).open("docs#submit_job")
    routes = sum(map(len, api.read("/openapi.json")["paths"].values()))
    expect(page.locator(".method")).to_have_count(routes)
    click(page.locator("#submit_job"), "TextRecognitionConfig", "link")
    expect(page.locator("#TextRecognitionConfig").get_by_text("width_factor")).to_be_visible()


def test_a_page_of_another_origin_follows_a_job_by_a_link(visiting, server, api, other_site):
    origin, folder = other_site
    api.call("POST", "/workers/embedded/drain")
    links = api.call("POST", f"/jobs/{api.train('words')}/links")
    (folder / "links.json").write_text(json.dumps(links))
    (folder / "index.html").write_text(FOLLOWER)
    visit = visiting(server, token=None)
    visit.origins.append(origin)
    with visit.tab.expect_response(links["events"]):
        visit.tab.goto(origin)
    api.call("POST", "/workers/embedded/resume")
    expect(visit.tab.locator("output")).to_have_text("succeeded")
    expect(visit.tab.locator("li")).to_have_text(["10", "20", "30", "40"])
