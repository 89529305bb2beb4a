"""The manual's links lead somewhere, and its reference is that of the code."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from docs.generate import FOLDER, pages

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = parse(page)
    headings = [tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", each.content.lower()).replace(" ", "-") for each in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    inline = [child for token in parse(page) for child in token.children or []]
    links = {each.attrs.get("href") or each.attrs.get("src") for each in inline} - {None}
    assert [link for link in links if "://" not in link and not resolves(page, link)] == []


def test_the_reference_is_not_stale():
    written = {page.name: page.read_text(encoding="utf-8") for page in FOLDER.iterdir()}
    assert written == pages(), "run `make docs`"


def test_every_parameter_and_field_of_a_request_is_described():
    assert [row for row in pages()["http.md"].splitlines() if row.endswith("|  |")] == []
