"""A test's stay in a browser tab, with every console error and every request noted."""

import json
import re

from playwright.sync_api import expect

from tests.support.daemons import TOKEN
from tests.support.services import eventually

PATIENCE_MILLISECONDS = 60_000
expect.set_options(timeout=PATIENCE_MILLISECONDS)


class Visit:
    def __init__(self, tab, url, token):
        self.tab, self.context, self.url, self.origins = tab, tab.context, url, [url]
        self.errors, self.requests, self.refusals = [], [], []
        self._token, self._nowhere = token, f"{url}/#/nowhere"
        self._listeners = {
            "console": self._note,
            "weberror": lambda error: self.errors.append(str(error.error)),
            "request": lambda request: self.requests.append(request.url),
        }
        self.context.set_default_timeout(PATIENCE_MILLISECONDS)
        for listener in self._listeners.items():
            self.context.on(*listener)

    def _note(self, message):
        if message.type in ("error", "warning"):
            self.errors.append(f"{message.text} at {message.location['url']}")

    def open(self, path=""):
        """A first `#/path` is a move within the dashboard that the last visit left, if it can be.

        All else is loaded anew, in a browser that has stored nothing but the token.
        """
        if self._token == TOKEN and self.tab.url == self._nowhere and path.startswith("#/"):
            self.tab.goto(f"{self.url}/{path}")
            return self.tab
        self.leave()
        stored = json.dumps({"traindock.token": self._token} if self._token else {})
        reset = f"localStorage.clear(), Object.assign(localStorage, {stored})"
        with self.tab.add_init_script(f"if (origin === '{self.url}') {reset}"):
            self.tab.goto(f"{self.url}/{path}")
        return self.tab

    def leave(self):
        if self.tab.url != "about:blank":
            self.tab.goto("about:blank")

    def open_beside(self, path):
        page = self.context.new_page()
        page.goto(f"{self.url}/{path}")
        return page

    def provoke(self, pattern):
        """Chromium itself logs each refused request. A test names those that it causes."""
        self.refusals.append(re.compile(f"Failed to load resource: .*{pattern}"))

    def close(self):
        for page in self.context.pages:
            if page is not self.tab:
                page.close()
        if self._token == TOKEN and self.tab.url.startswith(f"{self.url}/#/"):
            self.tab.goto(self._nowhere)
            expect(self.tab.get_by_text("There is no such page")).to_be_visible()
        else:
            self.leave()
        for listener in self._listeners.items():
            self.context.remove_listener(*listener)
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
    session.detach()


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


def expect_lines(page, condition):
    eventually(lambda: condition(*lines(page)), pause=0.25)


def job_in(page):
    page.wait_for_url(re.compile(r"#/jobs/\w+$"))
    return page.url.rpartition("/")[2]
