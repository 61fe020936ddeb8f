"""The parts of a case's data that the work items of a task show, and may be found by."""

import re
from collections.abc import Iterator

from marina.core.caching import cached
from marina.core.hidden_variables import hidden_variables
from marina.core.model import Net, Specification, Task
from marina.core.titles import paths_in_title

_NAME = r"[^\W\d][\w.-]*"
_PATH = rf"/(?P<net>{_NAME})/(?P<path>{_NAME}(?:/{_NAME})*)(?:/text\(\)|/node\(\)|/\*)?"
_COPY = re.compile(rf"\s*<{_NAME}>\s*\{{\s*{_PATH}\s*\}}\s*</{_NAME}>\s*")


@cached
def shown_paths(spec: Specification) -> dict[tuple[str, str], frozenset[str]]:
    """Returns, by net and task, the paths in the root net's data that its form or title shows.

    A path, such as `applicant/name`, stands for all below it. Only plain copies count: a value
    that a query computes need not tell what it was computed from.
    """
    return {
        (net.id, task.id): frozenset(_shown_by(spec, net, task))
        for net in spec.nets.values()
        for task in net.tasks.values()
        if task.decomposition in spec.gateways
    }


def _shown_by(spec: Specification, net: Net, task: Task) -> Iterator[str]:
    gateway, hidden = spec.gateways[task.decomposition], hidden_variables(spec)
    copies = _copies(net, task)
    paths = [path for name, path in copies.items() if (gateway.id, name) not in hidden]
    paths += [path for path in paths_in_title(spec, task) if _variable(path) not in gateway.inputs]
    return filter(None, (_in_root(spec, net, path, frozenset()) for path in paths))


def _copies(net: Net, task: Task) -> dict[str, str]:
    """The path in the net's data of which each of the task's inputs is a copy."""
    found = ((one.target, _COPY.fullmatch(one.query.text)) for one in task.input_mappings)
    return {name: copy["path"] for name, copy in found if copy and copy["net"] == net.id}


def _in_root(spec: Specification, net: Net, path: str, passed: frozenset[str]) -> str:
    """The path in the root net that a subnet's path is a copy of, or "" if that is not certain."""
    if net.id == spec.root.id:
        return path
    name = _variable(path)
    callers = [
        (outer, task)
        for outer in spec.nets.values()
        for task in outer.tasks.values()
        if task.decomposition == net.id
    ]
    if len(callers) != 1 or net.id in passed or not (source := _copies(*callers[0]).get(name)):
        return ""
    return _in_root(spec, callers[0][0], source + path.removeprefix(name), passed | {net.id})


def _variable(path: str) -> str:
    return path.partition("/")[0]
