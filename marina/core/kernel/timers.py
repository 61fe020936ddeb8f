"""Sets a task's timer. `wake` handles its expiry."""

from msgspec.structs import replace

from marina.core.documents import parse
from marina.core.expressions import evaluate
from marina.core.kernel.case import AlarmKind, NetInstance, Work
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable
from marina.core.model import Query, Timer
from marina.core.refusals import Cause, Refusal
from marina.core.times import LATEST, length_of, read_moment

_DAY = 86_400_000
_FIRST_MONDAY = 4 * _DAY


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
    try:
        timer = _from_variable(step, run, task.timer) if task.timer.variable else task.timer
        if timer is None:
            return
        if work and (timer.trigger == "OnEnabled") != (work.item.parent is None):
            return
        due = _expiry(timer, step.context.now)
    except (ValueError, OverflowError, ArithmeticError) as problem:
        raise Refusal(
            Cause.INVALID,
            f"The timer of {task.id} needs a duration such as P2D, a date, a date and time, or"
            f" milliseconds since 1970: {problem}",
        ) from None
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
        timer.expiry = read_moment(expiry)
    return timer


def _expiry(timer: Timer, now: int) -> int:
    if timer.expiry is not None:
        return max(1, min(timer.expiry, LATEST))
    span = length_of(timer.duration, now)
    if span <= 0:
        return max(1, now)
    return min(after_working_time(now, span) if timer.workdays else now + span, LATEST)


def after_working_time(start: int, span: int) -> int:
    """Adds `span` to `start`, not counting Saturdays and Sundays, by UTC."""
    week, into_week = divmod(start - _FIRST_MONDAY, 7 * _DAY)
    further_weeks, into_week = divmod(min(into_week, 5 * _DAY) + span, 5 * _DAY)
    return _FIRST_MONDAY + (week + further_weeks) * 7 * _DAY + into_week
