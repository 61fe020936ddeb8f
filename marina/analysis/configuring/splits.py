"""The predicates of a split that has lost some of its ports."""

from dataclasses import replace
from itertools import combinations

from marina.analysis.configuring.options import Options
from marina.core.model import Flow, Gate, Query, Task
from marina.core.refusals import Cause, Refusal

_MOST_COMBINED_FLOWS = 8


def settled_split(task: Task, options: Options | None) -> tuple[Gate, list[Flow]]:
    """The gate and flows of a split after pruning. `task` has only the flows that are left."""
    flows = list(task.flows)
    if len(flows) == 1 or task.split is Gate.AND:
        return _always(flows)
    if not any(flow.default for flow in flows):
        predicate = flows[-1].predicate if task.split is Gate.OR else None
        flows[-1] = replace(flows[-1], default=True, predicate=predicate)
    targets = {flow.target for flow in flows}
    ports = options.split if options and task.split is Gate.OR else ()
    blocked = [set(port.elements) for port in ports if port.setting == "blocked"]
    if not any(port <= targets for port in blocked):
        return task.split, flows
    if len(flows) > _MOST_COMBINED_FLOWS:
        raise Refusal(
            Cause.LIMIT,
            f'Combinations can be blocked for at most {_MOST_COMBINED_FLOWS} flows, but "{task.id}"'
            f" has {len(flows)}. Block whole branches at their first task instead.",
        )
    allowed = [
        port
        for size in range(1, len(flows) + 1)
        for port in combinations(flows, size)
        if {flow.target for flow in port} not in blocked
    ]
    if {flow for port in allowed for flow in port} != set(flows):
        raise Refusal(
            Cause.INVALID,
            f'A flow out of "{task.name or task.id}" is allowed only together with one that leads'
            " to a blocked task. Allow it without that one, or block it too.",
        )
    if len(allowed) == 1:
        return _always(flows)
    return Gate.OR, [replace(flow, predicate=_taken_if(flow, flows, allowed)) for flow in flows]


def _always(flows: list[Flow]) -> tuple[Gate, list[Flow]]:
    return Gate.AND, [replace(flow, predicate=None, ordering=None, default=False) for flow in flows]


def _taken_if(flow: Flow, flows: list[Flow], allowed: list[tuple[Flow, ...]]) -> Query:
    """The predicate of one flow of a configured OR-split.

    The split takes the smallest port that has all that the data asks for, else the largest.
    """

    def answer(port: tuple[Flow, ...]) -> str:
        return "true()" if flow in port else "false()"

    cases = (f"if ({_suffices(port, flows)}) then {answer(port)} else " for port in allowed[:-1])
    return Query("".join(cases) + answer(allowed[-1]))


def _suffices(port: tuple[Flow, ...], flows: list[Flow]) -> str:
    def any_of(some: list[Flow]) -> str:
        return " or ".join(f"({flow.predicate.text})" for flow in some if flow.predicate)

    test = f"not({any_of([flow for flow in flows if flow not in port])})"
    # Data that asks for nothing asks for the default flow.
    return test if any(flow.default for flow in port) else f"{test} and ({any_of(list(port))})"
