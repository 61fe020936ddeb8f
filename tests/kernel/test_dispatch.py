import inspect
import pkgutil
from collections import Counter
from importlib import import_module
from typing import get_args

from marina.core import commands, kernel
from marina.core.kernel.dispatch import _RULES
from marina.schemas.cases import PLAIN_ACTIONS, PlainActionName


def test_each_command_has_exactly_one_rule():
    kinds = set(get_args(commands.AnyCommand))
    assert set(_RULES) == kinds
    names = (one.name for one in pkgutil.iter_modules(kernel.__path__))
    modules = [import_module(f"marina.core.kernel.{name}") for name in names]
    functions = {f for one in modules for _, f in inspect.getmembers(one, inspect.isfunction)}
    public = (one for one in functions if not one.__name__.startswith("_"))
    rules = Counter(one.__annotations__.get("command") for one in public)
    assert [kind for kind in kinds - {commands.Together} if rules[kind] != 1] == []


def test_each_plain_action_names_a_command_without_fields():
    assert tuple(PLAIN_ACTIONS) == get_args(PlainActionName)
    for action in PLAIN_ACTIONS.values():
        assert getattr(commands, action.command).__struct_fields__ == ()
