"""Starts, moves and stops deadlines. `overdue` handles their alarms.

A deadline's subject is `path:task`, or empty for the case. Items show the earliest deadline of
their own task and of the composite tasks above them.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from marina.core.deadlines import STOPS_CLOCK, DeadlineRule, due_time
from marina.core.documents import parse
from marina.core.events import DeadlineMoved
from marina.core.items import UNFINISHED, Item, Status
from marina.core.kernel.case import AlarmKind, Deadline, NetInstance, Work, above, by_serial
from marina.core.kernel.step import Step
from marina.core.refusals import Cause, Refusal
from marina.core.times import LATEST
from marina.core.views import CaseState

_OPEN = (*UNFINISHED, Status.PARENT)


def place_of(step: Step, subject: str) -> tuple[NetInstance, DeadlineRule | None]:
    """The net instance with a deadline's variable and side branch, and the deadline's rule."""
    path, _, task = subject.partition(":")
    run = step.case.runs[path]
    return run, step.tables[run.net].deadlines.get(task)


def start_deadline(step: Step, subject: str, started_at: int) -> None:
    if step.context.chooser:
        return
    deadline = Deadline(step.next_serial(), subject, started_at)
    step.add(deadline)
    step.put(step.case.deadlines, subject, deadline)
    _update(step, deadline, announce=False)


def stop_deadline(step: Step, subject: str) -> None:
    if deadline := step.case.deadlines.get(subject):
        step.drop(deadline)
        step.remove(step.case.deadlines, subject)
        step.disarm(subject, AlarmKind.DEADLINE)


def show_due(step: Step, work: Work) -> None:
    """Gives an item the due time that its deadlines have now."""
    item, case = work.item, step.case
    run = case.run_of(item)
    subjects = [f"{run.path}:{item.task}"]
    while run.path:
        subjects.append(f"{above(run.path)}:{run.task}")
        run = case.runs[above(run.path)]
    times = (case.deadlines[one].shown for one in subjects if one in case.deadlines)
    if (due_at := min(filter(None, times), default=0)) != item.due_at:
        step.change(work, replace(item, due_at=due_at))


def works_under(step: Step, subject: str) -> Iterator[Work]:
    """The open items of a task and of its subnets or, for an empty subject, of the case."""
    path, _, name = subject.partition(":")
    root = step.case.runs[path]
    tasks = [(root, name)] if subject else _live_tasks(root)
    for run, task in tasks:  # grows as it is read
        step.tick()
        if own := step.case.works.get(f"{run.path}:{task}"):
            yield own
        for _, member in sorted(run.busy[task].members.items()) if task in run.busy else ():
            if isinstance(member, NetInstance):
                tasks += _live_tasks(member)
            elif isinstance(member, Work) and member.item.status in _OPEN:
                yield member


def _live_tasks(run: NetInstance) -> list[tuple[NetInstance, str]]:
    return [(run, task) for task in sorted({*run.enabled, *run.busy})]


def item_of(step: Step, subject: str) -> Item | None:
    """The item that an event about a task's deadline shows: its only open one, or their parent."""
    parent = step.case.works.get(subject)
    if parent is None:
        return None
    works = list(works_under(step, subject))
    return replace((works[1] if len(works) == 2 else parent).item, data=None, draft=None)


def follow_variables(step: Step) -> None:
    """Moves the deadlines whose variables this step has changed."""
    for run in step.assigned_nets():
        for task, rule in step.tables[run.net].deadlines.items():
            deadline = step.case.deadlines.get(f"{run.path}:{task}" if task else run.path)
            if deadline and rule.variable and _source(run, rule) != deadline.source:
                _update(step, deadline)


def follow_model(step: Step, old_rules: dict[str, DeadlineRule | None]) -> None:
    """Gives a case that is adopted, or moved to another version, the deadlines of its model.

    Each term counts from when its task or case began. One whose rule is unchanged keeps its time.
    """
    case = step.case
    begun = {} if case.state is CaseState.SCHEDULED else {"": case.runs[""].started_at}
    for run in sorted(case.runs.values(), key=by_serial):
        if run.path:
            begun.setdefault(f"{above(run.path)}:{run.task}", run.started_at)
    for work in sorted(case.works.values(), key=by_serial):
        if work.item.parent is None:
            begun[work.item.id] = work.item.enabled_at
    for subject, started_at in begun.items():
        step.tick()
        deadline, rule = case.deadlines.get(subject), place_of(step, subject)[1]
        if rule is None and deadline:
            stop_deadline(step, subject)
            _show(step, subject, 0, deadline.shown, announce=True)
        elif rule and deadline is None:
            start_deadline(step, subject, started_at)
        elif rule and deadline and rule != (old := old_rules[subject]):
            if old and old.workdays != rule.workdays:
                step.set(deadline, "source", "")
            _update(step, deadline)


def follow_suspension(step: Step) -> None:
    """Stops the clocks of a suspended case if its model says so, and else lets them run."""
    case, now, calendar = step.case, step.context.now, step.context.calendar
    stops = case.state is CaseState.SUSPENDED and step.spec.root.attributes.get(STOPS_CLOCK)
    for deadline in sorted(case.deadlines.values(), key=by_serial):
        step.tick()
        before, since = deadline.shown, deadline.stopped_at
        if stops == "true":
            if not since and not 0 < deadline.due_at <= now:
                step.set(deadline, "stopped_at", now)
                _show(step, deadline.subject, 0, before, announce=True)
        elif since:
            rule = place_of(step, deadline.subject)[1]
            lost = calendar.working_time(since, now) if rule and rule.workdays else now - since
            step.set(deadline, "paused", deadline.paused + max(0, lost))
            _update(step, deadline, resume=True)


def _update(step: Step, deadline: Deadline, announce: bool = True, resume: bool = False) -> None:
    """Like `recalculate`, but a variable that cannot be read is an incident, and stops nobody."""
    try:
        recalculate(step, deadline, announce, resume)
    except Refusal as refusal:
        if refusal.cause is not Cause.INVALID:
            raise
        before = deadline.shown
        step.set(deadline, "due_at", 0)
        _show(step, deadline.subject, 0, before, announce)
        step.raise_incident(AlarmKind.DEADLINE, deadline.subject, refusal.message)


def recalculate(
    step: Step, deadline: Deadline, announce: bool = True, resume: bool = False
) -> None:
    """Works out the due time if what it depends on has changed, and sets the next alarm."""
    run, rule = place_of(step, deadline.subject)
    assert rule
    before, source = deadline.shown, _source(run, rule)
    if resume:
        step.set(deadline, "stopped_at", 0)
    if resume or source != deadline.source or not deadline.due_at:
        step.set(deadline, "source", source)
        due_at = _due_at(step, deadline, rule) if source else 0
        now = deadline.stopped_at or step.context.now
        step.set(deadline, "due_at", due_at)
        if due_at > now:  # a term that is extended runs out anew
            step.set(deadline, "passed", 0)
            if rule.remind and _reminder_time(step, deadline, rule) > now:
                step.set(deadline, "reminded", False)
        _show(step, deadline.subject, deadline.shown, before, announce)
    set_alarm(step, deadline, rule)


def _source(run: NetInstance, rule: DeadlineRule) -> str:
    if not rule.variable:
        return rule.due
    value = parse(run.values[rule.variable])
    return (value.findtext("{*}expiry") or value.text or "").strip()[:100]


def _due_at(step: Step, deadline: Deadline, rule: DeadlineRule) -> int:
    calendar = step.context.calendar
    try:
        due_at = due_time(deadline.source, deadline.started_at, rule.workdays, calendar)
    except ValueError as problem:
        whose = deadline.subject.partition(":")[2] or "the case"
        raise Refusal(
            Cause.INVALID,
            f"The deadline of {whose} needs a duration such as P14D, a date, or a date and time"
            f" in {rule.due}: {problem}. Correct that variable.",
        ) from None
    if deadline.paused and rule.workdays:
        return calendar.after_working_time(due_at, deadline.paused)
    return min(due_at + deadline.paused, LATEST)


def _show(step: Step, subject: str, due_at: int, before: int, announce: bool) -> None:
    if due_at == before:
        return
    if subject:
        for work in works_under(step, subject):
            show_due(step, work)
    else:
        step.set_case(due_at=due_at)
    if announce:
        step.events.append(DeadlineMoved(subject, item_of(step, subject), due_at, before))


def _reminder_time(step: Step, deadline: Deadline, rule: DeadlineRule) -> int:
    try:
        return step.context.calendar.after(deadline.due_at, f"-{rule.remind}")
    except (ValueError, ArithmeticError):  # it would be before the year 1
        return 1


def next_time(step: Step, deadline: Deadline, rule: DeadlineRule) -> int:
    """When the deadline next has something to do, or 0."""
    if not deadline.due_at or 0 < rule.times <= deadline.passed:
        return 0
    if deadline.passed:
        return step.context.calendar.after(deadline.passed_at, rule.repeat)
    if rule.remind and not deadline.reminded:
        return _reminder_time(step, deadline, rule)
    return deadline.due_at


def set_alarm(step: Step, deadline: Deadline, rule: DeadlineRule) -> None:
    if time := next_time(step, deadline, rule):
        step.arm(AlarmKind.DEADLINE, deadline.subject, time)
    else:
        step.disarm(deadline.subject, AlarmKind.DEADLINE)
