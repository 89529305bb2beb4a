"""A browser profile that notes every console error and every request to another host."""

import re

from playwright.sync_api import expect

PATIENCE_MILLISECONDS = 60_000
expect.set_options(timeout=PATIENCE_MILLISECONDS)


class Visit:
    def __init__(self, browser, url, token, **options):
        self.url, self.origins = url, [url]
        self.errors, self.requests, self.refusals = [], [], []
        stored = [{"name": "traindock.token", "value": token}] if token else []
        self.context = browser.new_context(
            storage_state={"origins": [{"origin": url, "localStorage": stored}]},
            **{"viewport": {"width": 1360, "height": 900}, "reduced_motion": "reduce"} | options,
        )
        self.context.set_default_timeout(PATIENCE_MILLISECONDS)
        self.context.on("console", self._note)
        self.context.on("weberror", lambda error: self.errors.append(str(error.error)))
        self.context.on("request", lambda request: self.requests.append(request.url))

    def _note(self, message):
        if message.type in ("error", "warning"):
            self.errors.append(f"{message.text} at {message.location['url']}")

    def open(self, path=""):
        page = self.context.new_page()
        page.goto(f"{self.url}/{path}")
        return page

    def provoke(self, pattern):
        """Chromium itself logs each refused request. A test names those that it causes."""
        self.refusals.append(re.compile(f"Failed to load resource: .*{pattern}"))

    def close(self):
        self.context.close()
        unexpected = [e for e in self.errors if not any(r.match(e) for r in self.refusals)]
        assert not unexpected, unexpected
        ours = tuple(f"{origin}/" for origin in self.origins)
        # Chromium draws a video's controls from data: URLs.
        fetched = [url.removeprefix("blob:") for url in self.requests if url[:5] != "data:"]
        assert [url for url in fetched if not url.startswith(ours)] == []


def click(scope, name, role="button"):
    scope.get_by_role(role, name=name, exact=True).click()


def drop(page, *paths):
    """Drags files or folders in from the desktop."""
    page.locator(".dropzone").hover()
    box, session = page.locator(".dropzone").bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in "dragEnter", "dragOver", "drop":
        event = {"type": kind, "x": box["x"] + 30, "y": box["y"] + 30, "data": data}
        session.send("Input.dispatchDragEvent", event)


def expect_status(page, status):
    expect(page.locator(".heading .status")).to_have_text(status)


def chart(page, name="train/loss"):
    return page.get_by_role("figure", name=name, exact=True)


def lines(page, name="train/loss"):
    """The (step, value) pairs of each line that plotly has drawn, once it has drawn one."""
    plot = chart(page, name).locator(".plot")
    plot.scroll_into_view_if_needed()
    plot.locator(".js-line").first.wait_for(state="attached")
    drawn = "plot => plot.data.filter(t => 'meta' in t).map(t => t.x.map((x, i) => [x, t.y[i]]))"
    return [list(map(tuple, line)) for line in plot.evaluate(drawn)]


def job_in(page):
    page.wait_for_url(re.compile(r"#/jobs/\w+$"))
    return page.url.rpartition("/")[2]
