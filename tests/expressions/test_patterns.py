"""Python before 3.11.5, as in Debian 12, misplaces a possessive repeat of a plain group.

It goes on from where the last, failed round stopped. A repeat of an atomic group is not affected.
"""

import importlib
import pkgutil
import re
from re import _parser

import pytest

from marina import core
from marina.core.datatypes import shape_of
from marina.core.datatypes.fast_paths import fast_path_for
from testbed.models import list_type
from tests.datatypes.kinds import typed

SAFE_BODIES = (_parser.ATOMIC_GROUP, _parser.IN, _parser.ANY, _parser.LITERAL, _parser.NOT_LITERAL)


def is_affected(node):
    if not isinstance(node, tuple | list | _parser.SubPattern):
        return False
    if len(node) == 2 and node[0] is _parser.POSSESSIVE_REPEAT:
        body = node[1][2]
        if len(body) > 1 or body[0][0] not in SAFE_BODIES:
            return True
    return any(map(is_affected, node))


@pytest.mark.parametrize(
    ("pattern", "affected"), [("a|(b(?:cd)*+)", True), ("(a)?+", True), ("(?>ab)*+[cd]++", False)]
)
def test_the_fault_is_recognised(pattern, affected):
    assert is_affected(_parser.parse(pattern)) == affected


def test_no_pattern_of_the_language_has_it():
    found = pkgutil.walk_packages(core.__path__, "marina.core.")
    values = [
        one for module in found for one in vars(importlib.import_module(module.name)).values()
    ]
    patterns = [one for one in values if isinstance(one, re.Pattern)]
    spec, variables = typed(list_type(), v="List")
    patterns.append(fast_path_for(shape_of(spec, variables["v"])).__self__)
    assert len(patterns) > 30
    assert [one for one in patterns if is_affected(_parser.parse(one.pattern, one.flags))] == []
