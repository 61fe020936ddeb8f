"""What a model says about deadlines and their side branches. See docs/deadlines.md."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from marina.core.calendars import UTC_CALENDAR, Calendar
from marina.core.model import Decomposition, Flow, Gate, Net, Specification, Task
from marina.core.net_paths import downstream
from marina.core.times import DAY

NEVER = "false()"  # the predicate of the flow into a side branch
STOPS_CLOCK = "suspensionStopsClock"
_NEED_DUE = ("dueWorkdays", "remind", "dueRepeat", "dueTimes", "escalateTo", "onOverdue")
ATTRIBUTES = ("due", *_NEED_DUE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d(Z|[+-]\d\d:\d\d)?")
_SECOND = 1000


@dataclass(frozen=True, slots=True)
class DeadlineRule:
    due: str  # a duration, a date, a date and time, or `$variable`
    workdays: bool
    remind: str
    repeat: str
    times: int  # how often the overdue actions are done at most; 0 for no limit
    escalate_to: str
    on_overdue: str

    @property
    def variable(self) -> str:
        return self.due[1:] if self.due.startswith("$") else ""


def is_overdue(due_at: int, now: int) -> bool:
    return 0 < due_at <= now


def due_time(text: str, start: int, workdays: bool, calendar: Calendar) -> int:
    """When a term that began at `start` ends. A date lasts to its last second.

    Raises ValueError.
    """
    try:
        if text.lstrip("-").startswith("P"):
            return calendar.after(start, text, workdays)
        if found := _DATE.fullmatch(text):
            return calendar.read(f"{text[:10]}T23:59:59{found[1] or ''}")
        return calendar.read(text)
    except ArithmeticError:
        raise ValueError(f'"{text[:60]}" is too far away') from None


def rule_of(spec: Specification, net: Net, task: Task | None) -> DeadlineRule | None:
    """The deadline of a task or, without one, of the case.

    An upload refuses a faulty one. A model that 0.1.0 has stored may mean something else by these
    attributes, so here it counts as none.
    """
    owner = _owner(spec, task)
    if owner is None or "due" not in owner.attributes or any(_faults(net, owner)):
        return None
    given = _given(owner)
    return DeadlineRule(
        given["due"],
        given["dueWorkdays"] == "true",
        given["remind"],
        given["dueRepeat"],
        int(given["dueTimes"] or 0) if given["dueRepeat"] else 1,
        given["escalateTo"],
        given["onOverdue"],
    )


def side_branches(spec: Specification, net: Net) -> frozenset[str]:
    """The ids of the tasks and conditions in a net's side branches."""
    rules = (rule_of(spec, net, task) for task in _subjects(spec, net))
    entries = {rule.on_overdue for rule in rules if rule and rule.on_overdue}
    return frozenset(_branch(net, entries))


def deadline_faults(spec: Specification) -> Iterator[tuple[str, int, str]]:
    """Yields the id, the line and a message for each fault in a model's deadlines."""
    for net in spec.nets.values():
        beside = side_branches(spec, net)
        for task in _subjects(spec, net):
            if (owner := _owner(spec, task)) is None:
                continue
            faults = list(_faults(net, owner))
            if task and task.id in beside and _given(owner)["onOverdue"]:
                faults.append("a task in a side branch cannot start a side branch")
            what = f'the task "{task.id}"' if task else "the case"
            for fault in faults:
                yield (task or net).id, (task or net).line, f"In the deadline of {what}, {fault}."


def _subjects(spec: Specification, net: Net) -> list[Task | None]:
    return [*net.tasks.values(), None] if net is spec.root else [*net.tasks.values()]


def _owner(spec: Specification, task: Task | None) -> Decomposition | None:
    if task is None:
        return spec.root
    return None if task.decomposition == spec.root.id else spec.decomposition(task.decomposition)


def _given(owner: Decomposition) -> dict[str, str]:
    return {name: owner.attributes.get(name, "").strip() for name in ATTRIBUTES}


def _faults(net: Net, owner: Decomposition) -> Iterator[str]:
    given = _given(owner)
    due = given["due"]
    if not due:
        yield from (f"{name} needs due" for name in _NEED_DUE if given[name])
        return
    if due.startswith("$"):
        if due[1:] not in net.variables:
            yield f'"{due[1:]}" is no variable of "{net.id}"'
    elif not _length(due) or due.isdecimal():
        yield f'due must be a duration such as P14D, a date or a $variable, not "{due[:60]}"'
    for name in ("remind", "dueRepeat"):
        if (text := given[name]) and not (text.startswith("P") and _length(text) >= DAY + _SECOND):
            yield f'{name} must be a duration of a second or more, such as P2D, not "{text[:60]}"'
    if given["dueWorkdays"] not in ("", "true", "false"):
        yield 'dueWorkdays must be "true" or "false"'
    if times := given["dueTimes"]:
        if not re.fullmatch(r"[1-9][0-9]{0,8}", times):
            yield f'dueTimes must be a whole number from 1, not "{times[:60]}"'
        elif not given["dueRepeat"]:
            yield "dueTimes needs dueRepeat"
    if given["onOverdue"]:
        yield from _branch_faults(net, given["onOverdue"])


def _length(text: str) -> int:
    """The end of a term that begins a day after 1970 did, or 0 if the text is none."""
    try:
        return due_time(text, DAY, False, UTC_CALENDAR)
    except ValueError:
        return 0


def _branch(net: Net, entries: set[str]) -> set[str]:
    """The entry tasks with their input conditions, and all between them and the net's end."""
    found = downstream(net, entries) - {net.end}
    return {*found, *(condition for entry in entries for condition in net.tasks[entry].inputs)}


def is_never_taken(flow: Flow) -> bool:
    return not flow.default and flow.predicate is not None and flow.predicate.text == NEVER


def _branch_faults(net: Net, entry: str) -> Iterator[str]:
    if entry not in net.tasks:
        yield f'onOverdue names "{entry[:60]}", which is no task of "{net.id}"'
        return
    inside, first = _branch(net, {entry}), net.tasks[entry]
    conditions = (net.conditions[name] for name in inside if name in net.conditions)
    sources = sorted({name for condition in conditions for name in condition.producers})
    ways_in = [
        (task, flow)
        for task in map(net.tasks.__getitem__, sources)
        for flow in task.flows
        if flow.condition in inside and task.id not in inside
    ]
    guarded = [task for task, flow in ways_in if flow.target == entry and is_never_taken(flow)]
    if len(first.inputs) > 1 or len(guarded) != 1 or guarded[0].split is not Gate.XOR:
        yield (
            f'"{entry}" starts a side branch, so its only way in must be a flow from an XOR-split'
            f" with the predicate {NEVER}"
        )
        return
    inner = (net.tasks[name] for name in sorted(inside) if name in net.tasks)
    shared = [flow.target for task, flow in ways_in if task is not guarded[0]]
    for task in inner:
        shared += [task.id] * (not inside.issuperset(task.inputs))
        for name in (*task.cancels_tasks, *task.cancels_conditions):
            if name not in inside:
                yield f'"{task.id}" is in a side branch, so it cannot cancel "{name}" outside it'
    if shared:
        yield (
            f'the side branch from "{entry}" joins the rest of the net at "{shared[0]}".'
            " Lead it straight to the end, where it stops without ending the case"
        )
