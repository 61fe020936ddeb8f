import re

import pytest

from testbed.corpus import ROOT
from tests.docs import reference

_SOURCES = ("marina", "router", "management", "engine_node", "migrations")


@pytest.mark.parametrize("name", reference.PAGES)
def test_a_generated_page_is_current(name):
    is_current = (reference.FOLDER / name).read_text() == reference.PAGES[name]()
    assert is_current, "Run `make reference`, or `python -m tests.docs.reference`, and commit."


def test_every_variable_that_the_source_names_is_among_the_settings():
    files = [file for folder in _SOURCES for file in (ROOT / folder).rglob("*.py")]
    named = {one for file in files for one in re.findall(r"\bMARINA_[A-Z_]+", file.read_text())}
    assert named - set(re.findall(r"`(MARINA_\w+)`", reference.settings())) == set()


def test_every_setting_and_option_is_described():
    rows = [line for write in reference.PAGES.values() for line in write().splitlines()]
    options = [row for row in rows if re.match(r"\| `(?!(GET|PUT|POST|PATCH|DELETE) )", row)]
    assert len(options) > 100
    assert [row for row in options if row.endswith("|  |")] == []
