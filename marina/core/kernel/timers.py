"""Sets a task's timer. `wake` handles its expiry."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from marina.core.calendars import Calendar
from marina.core.documents import parse
from marina.core.expressions import evaluate
from marina.core.kernel.case import AlarmKind, NetInstance, Work, by_serial
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable
from marina.core.model import Query, Timer
from marina.core.refusals import Cause, Refusal
from marina.core.times import LATEST


def start_timer(step: Step, run: NetInstance, table: TaskTable, work: Work | None) -> None:
    """Starts the timer of an enabled or started item or, with no item, of an empty task.

    A variable that cannot be read is no reason to refuse whoever did the task before.
    """
    subject = work.item.id if work else f"{run.path}:{table.task.id}"
    try:
        set_timer(step, run, table, work)
    except Refusal as refusal:
        if refusal.cause not in (Cause.INVALID, Cause.LIMIT):
            raise
        step.raise_incident(AlarmKind.SET_TIMER, subject, refusal.message)


def set_timer(step: Step, run: NetInstance, table: TaskTable, work: Work | None) -> None:
    task = table.task
    if task.timer is None or step.context.chooser:
        return
    with _readable(task.id):
        timer = _from_variable(step, run, task.timer) if task.timer.variable else task.timer
        if timer is None:
            return
        if work and (timer.trigger == "OnEnabled") != (work.item.parent is None):
            return
        due = _expiry(timer, step.context.now, step.context.calendar)
    if work is None or run.timers.get(task.id) != "expired":  # for an earlier instance
        set_timer_state(step, run, task.id, "active")
    if work is None:
        step.arm(AlarmKind.DELAY, f"{run.path}:{task.id}", due)
        return
    # An automated task waits for its timer, where any other, and a Receive, is cut short by it.
    delayed = table.automated and not table.receives
    waits = delayed and work.item.parent is None and task.id in run.enabled
    item = replace(work.item, timer_expiry=due, blocked=work.item.blocked or waits)
    step.arm(AlarmKind.TIMEOUT, step.change(work, item).id, due)


@contextmanager
def _readable(task: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, ArithmeticError) as problem:
        raise Refusal(
            Cause.INVALID,
            f"The timer of {task} needs a duration such as P2D, a date, a date and time, or"
            f" milliseconds since 1970: {problem}",
        ) from None


def set_timer_state(step: Step, run: NetInstance, task: str, state: str) -> None:
    step.put(run.timers, task, state)
    step.touch(run)


def close_timer(step: Step, run: NetInstance, task: str) -> None:
    if run.timers.get(task) == "active":
        set_timer_state(step, run, task, "closed")


def _from_variable(step: Step, run: NetInstance, declared: Timer) -> Timer | None:
    """Reads a timer from a variable: a YTimerType, or only its `expiry`.

    An empty variable means no timer.
    """
    text = run.values.get(declared.variable, "<none/>")
    if "{" in text:  # YAWL lets it hold queries on the net's data
        text = evaluate(Query(text), run.net, run.values, step.context)
    value = parse(text)
    expiry = (value.findtext("{*}expiry") or value.text or "").strip()
    if not expiry:
        return None
    timer = Timer(trigger=declared.trigger, workdays=declared.workdays)
    match (value.findtext("{*}trigger") or "").strip():
        case "OnEnabled":
            timer.trigger = "OnEnabled"
        case "OnExecuting":
            timer.trigger = "OnExecuting"
    if (workdays := value.findtext("{*}workdays")) is not None:
        timer.workdays = workdays.strip() not in ("false", "0")
    if expiry.lstrip("-").startswith("P"):
        timer.duration = expiry
    else:
        timer.expiry = step.context.calendar.read(expiry)
    return timer


def _expiry(timer: Timer, start: int, calendar: Calendar) -> int:
    if timer.expiry is None:
        return max(start, calendar.after(start, timer.duration, timer.workdays))
    return calendar.from_wall(timer.expiry) if timer.local else max(1, min(timer.expiry, LATEST))


def follow_correction(step: Step, run: NetInstance, corrected: Collection[str]) -> None:
    """Moves the running timers of a net whose variables have been corrected.

    A duration still counts from when its timer began. An emptied variable stops a timer, or ends
    a wait.
    """
    for name in sorted(run.timers):
        table = step.tables[run.net].tasks.get(name)
        variable = table.task.timer.variable if table and table.task.timer else ""
        if table is None or not (variable in corrected or "{" in run.values.get(variable, "")):
            continue
        members = run.busy[name].members.values() if name in run.busy else ()
        subject = f"{run.path}:{name}"
        children = sorted((one for one in members if isinstance(one, Work)), key=by_serial)
        _move_timer(step, run, table, (AlarmKind.DELAY, subject), [])
        if parent := step.case.works.get(subject):
            _move_timer(step, run, table, (AlarmKind.TIMEOUT, subject), [parent, *children])
        for child in children:
            _move_timer(step, run, table, (AlarmKind.TIMEOUT, child.item.id), [child])


def _move_timer(
    step: Step, run: NetInstance, table: TaskTable, key: tuple[AlarmKind, str], works: list[Work]
) -> None:
    alarm, declared = step.case.alarms.get(key), table.task.timer
    if alarm is None or alarm.incident or declared is None:
        return
    began = alarm.set_at
    if not began:  # 0.1.0 did not store it
        item = works[0].item if works else None
        began = (item.started_at or item.enabled_at) if item else step.context.now
    with _readable(table.task.id):
        timer = _from_variable(step, run, declared)
        due = _expiry(timer, began, step.context.calendar) if timer else 0
    if not due and (not works or (table.automated and not table.receives)):
        due = step.context.now
    if due == alarm.due:
        return
    if due:
        step.arm(*key, due)
        step.case.alarms[key].set_at = began
    else:
        step.disarm(alarm.subject, alarm.purpose)
        close_timer(step, run, table.task.id)
    for work in works:
        step.change(work, replace(work.item, timer_expiry=due))
