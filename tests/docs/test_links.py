import re
from urllib.parse import unquote, urlsplit

import pytest

from testbed.corpus import ROOT
from tests.docs.pages import PAGES

_FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
_TARGET = re.compile(r"`[^`\n]*`|\]\(([^)\s]+)")  # a code span holds no link
_HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)


def prose_of(page):
    return _FENCED.sub("", page.read_text())


def anchors_of(page):
    headings = _HEADING.findall(prose_of(page))
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def dead_links(page):
    for link in filter(None, _TARGET.findall(prose_of(page))):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if parts.scheme:
            continue
        if not target.exists() or (parts.fragment and parts.fragment not in anchors_of(target)):
            yield link


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_every_link_and_image_of_a_page_leads_somewhere(page):
    assert list(dead_links(page)) == []


def test_every_page_is_in_the_index():
    index = ROOT / "docs" / "README.md"
    linked = {index.parent / urlsplit(link).path for link in _TARGET.findall(prose_of(index))}
    assert set(index.parent.rglob("*.md")) - linked == {index}


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# It's here\n[a](#its-here) [b](page.md#gone) ![c](gone.png) `[d](code)`")
    assert list(dead_links(page)) == ["page.md#gone", "gone.png"]
