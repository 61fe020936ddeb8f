"""The codelets that workers run: those built in, and those that the operator has installed."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from marina.core.automation.builtin import QUERIES, query_output
from marina.core.calendars import Calendar
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import Offload, StepContext
from marina.runtime.background import now_ms
from marina.runtime.sandbox import blocking_offload
from marina_engine.automation.calls import Codelet, CodeletCall

ENTRY_POINTS = "marina.codelets"

_process_resources = ExitStack()
_installed: dict[str, Codelet] = {}


def add(call: CodeletCall) -> Mapping[str, Any]:
    a, b = call.inputs.get("a"), call.inputs.get("b")
    if not isinstance(a, int) or not isinstance(b, int):
        raise Refusal(Cause.INVALID, "It needs the whole numbers a and b as inputs.")
    return {"c": a + b}


def xquery(call: CodeletCall) -> str:
    context = StepContext(now_ms(), _sandbox(), calendar=Calendar(call.zone))
    return query_output(call.attributes, call.xml, context)


@cache
def _sandbox() -> Offload:
    return _process_resources.enter_context(blocking_offload())


BUILT_IN: dict[str, Codelet] = {"ExampleCodelet": add, **dict.fromkeys(QUERIES, xquery)}


def installed_codelets() -> tuple[str, ...]:
    return tuple(sorted(entry_points(group=ENTRY_POINTS).names))


def find_codelet(name: str) -> Codelet:
    if name not in BUILT_IN and name not in _installed:
        offered = entry_points(group=ENTRY_POINTS, name=name)
        if not offered:
            raise Refusal(Cause.NOT_FOUND, "It is not installed on this node. Ask the operator.")
        _installed[name] = offered[name].load()
    return BUILT_IN.get(name) or _installed[name]
