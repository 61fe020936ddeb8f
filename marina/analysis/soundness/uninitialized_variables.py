"""Warns of variables that a task can read before anything has given them a value."""

from collections import deque
from collections.abc import Iterator
from functools import reduce
from operator import and_, or_

from marina.analysis.soundness.reports import labels
from marina.core.automation.errors import error_variables
from marina.core.deadlines import side_branches
from marina.core.expressions import reads
from marina.core.model import Gate, Net, Specification, Task
from marina.core.net_paths import following
from marina.core.task_variables import predicates, starting_queries, written_by


def read_before_written(spec: Specification, net: Net) -> Iterator[str]:
    called = map(spec.parameters_of, net.tasks.values())
    empty_by_design = {name for one in called for name in error_variables(one).values()}
    blank = frozenset(
        name
        for name, variable in net.variables.items()
        if name not in net.inputs
        and name not in empty_by_design
        and not variable.optional
        and not (net.locals.get(name, variable).initial_value or "").strip()
    )
    beside = side_branches(spec, net)  # they start later than their flow suggests
    readers: dict[str, list[str]] = {}
    for task, unwritten in _unwritten_at_start(net, blank).items() if blank else ():
        if task.id in beside:
            continue
        early = {name for q in starting_queries(task) for name in reads(q, net.id) or ()}
        late = {name for q in predicates(task) for name in reads(q, net.id) or ()}
        for name in unwritten & (early | (late - written_by(task))):
            readers.setdefault(name, []).append(task.id)
    for name in filter(readers.__contains__, net.variables):
        tasks = labels(net, readers[name], most=3)
        yield f'{tasks} can read the variable "{name}" of "{net.id}" before it is written.'


def _unwritten_at_start(net: Net, blank: frozenset[str]) -> dict[Task, frozenset[str]]:
    """For each task, the variables that may still have no value when it starts.

    Past an AND-join, it is enough that one branch has written a variable.
    """
    at = dict.fromkeys(net.conditions, frozenset[str]()) | {net.start: blank}
    found = dict.fromkeys(net.tasks.values(), frozenset[str]())
    queue = deque(net.conditions[net.start].consumers)
    while queue:
        task = net.tasks[queue.popleft()]
        found[task] = reduce(
            and_ if task.join is Gate.AND else or_, map(at.__getitem__, task.inputs)
        )
        left = found[task] - written_by(task)
        for condition in following(net, task.id):
            if not left <= at[condition]:
                at[condition] |= left
                queue.extend(net.conditions[condition].consumers)
    return found
