"""Handles the alarms that are due. Nobody waits for a reply, so a failure becomes an incident."""

from msgspec.structs import replace

from marina.core import commands
from marina.core.automation.codelets import has_result
from marina.core.events import CaseCompleted, ItemAssigned, TimerExpired
from marina.core.items import ENGINE, TIMED_OUT, Status
from marina.core.kernel import alarm_index, errors, loop_limits, obstacle_incidents
from marina.core.kernel.assignments import expire_lease, fail_item, record_change
from marina.core.kernel.case import Alarm, AlarmKind, NetInstance, Work
from marina.core.kernel.firing import ALL_KNOWN, end_task, split
from marina.core.kernel.holders import check_running
from marina.core.kernel.lifecycle import start_case
from marina.core.kernel.overdue import handle_deadline
from marina.core.kernel.reservations import release_hold
from marina.core.kernel.settle import report_deadlock, settle
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable
from marina.core.kernel.teardown import clear_task
from marina.core.kernel.timers import set_timer, set_timer_state
from marina.core.kernel.work import complete_without_output, finish
from marina.core.limits import FIRINGS_PER_STEP
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState, Done

KEPT = "finished by its worker during a suspension"
# A loop of timers that are due at once goes on in another step, which bounds each step's events.
_FIRINGS_PER_WAKE = FIRINGS_PER_STEP // 2
_BYTES_PER_WAKE = 2 * 1024 * 1024


def wake(step: Step, command: commands.Wake) -> Done:
    case = step.case
    if case.state is CaseState.SUSPENDED:
        return Done()
    if case.state is CaseState.DEADLOCKED and (AlarmKind.DEADLOCK, "") not in case.alarms:
        report_deadlock(step)  # 0.1.0 raised no incident
    step.alarm_heap_popped = True
    newest = case.serial
    chained = 0  # firings caused by alarms that this very step has set
    while (alarm := alarm_index.earliest(case)) and alarm.due <= step.context.now:
        if chained > _FIRINGS_PER_WAKE or (chained and step.looped > _BYTES_PER_WAKE):
            break
        step.tick()
        step.firings = chained if alarm.serial > newest else 0
        step.copied = step.subnets = 0
        mark = step.mark()
        try:
            _handle_alarm(step, alarm)
        except Refusal as refusal:
            step.undo(mark)
            step.raise_incident(alarm.purpose, alarm.subject, refusal.message)
        if alarm.serial > newest:
            chained = step.firings
    return Done()


def retry_incident(step: Step, command: commands.RetryIncident) -> Done:
    case = step.case
    if command.serial not in case.incidents:
        raise Refusal(Cause.NOT_FOUND, f"This case has no incident {command.serial}.")
    check_running(step)
    alarm = case.records_by_part[case.part_of_record.get(command.serial, 0)][command.serial]
    assert isinstance(alarm, Alarm)
    if alarm.purpose is AlarmKind.DEADLOCK:
        raise Refusal(Cause.CONFLICT, case.incidents[command.serial].message)
    if alarm.purpose is AlarmKind.OBSTACLE:
        obstacle_incidents.retry(step, alarm)
    else:
        _handle_alarm(step, alarm)
    return Done()


def _handle_alarm(step: Step, alarm: Alarm) -> None:
    case, subject = step.case, alarm.subject
    caller, step.actor = step.actor, ENGINE
    step.disarm(subject, alarm.purpose)
    if alarm.purpose in (AlarmKind.TIMEOUT, AlarmKind.DELAY):
        loop_limits.note_wait(step, alarm.due - alarm.set_at)
    try:
        match alarm.purpose:
            case AlarmKind.LAUNCH:
                start_case(step, delayed=True)
            case AlarmKind.TIMEOUT:
                _time_out(step, subject)
            case AlarmKind.DELAY:
                _end_delay(step, subject)
            case AlarmKind.DEADLINE:
                handle_deadline(step, subject)
            case AlarmKind.SET_TIMER:
                _set_timer_again(step, subject)
            case AlarmKind.RESERVATION:
                release_hold(step, case.holds[subject])
            case AlarmKind.SPLIT:
                _split_again(step, subject, alarm)
            case AlarmKind.LEASE if case.works[subject].kept is not None:
                _complete_with_kept(step, case.works[subject])
            case AlarmKind.LEASE:
                expire_lease(step, case.works[subject])
            case AlarmKind.RETRY:
                item = replace(case.works[subject].item, blocked=False)
                afresh = replace(item, failures=0, expiries=0)
                record_change(step, case.works[subject], afresh if alarm.incident else item)
    finally:
        step.actor = caller


def _time_out(step: Step, subject: str) -> None:
    work = step.case.works[subject]
    item = work.item
    run, table = step.case.run_of(item), step.table(item)
    step.count_firing(item.task)
    set_timer_state(step, run, item.task, "expired")
    if has_result(item) and table.receives:  # its message came in time, during a suspension
        return
    if table.automated and not table.receives:
        if item.blocked and (AlarmKind.RETRY, subject) not in step.case.alarms:
            step.events.append(ItemAssigned(step.change(work, replace(item, blocked=False))))
        step.events.append(TimerExpired(work.item))
        return
    loop_limits.count_task(step, run, item.task, item.parent is not None)
    status = Status.COMPLETE if item.task in run.enabled else Status.FORCED_COMPLETE
    passed = complete_without_output(step, work, status, TIMED_OUT)
    settle(step)
    # YAWL tells of it last, but nothing may follow the end of a case.
    place = len(step.events) - isinstance(step.events[-1], CaseCompleted)
    step.events.insert(place, TimerExpired(work.item if status is Status.COMPLETE else passed))


def _complete_with_kept(step: Step, work: Work) -> None:
    """Completes an item with the output that was kept during a suspension.

    If the model refuses that output, the item fails.
    """
    if work.item.status is Status.SUSPENDED:
        return
    mark = step.mark()
    try:
        if work.thrown:
            errors.throw(step, work, *work.thrown)
        else:
            finish(step, work, Status.COMPLETE, work.kept or {}, ALL_KNOWN, KEPT)
        settle(step)
    except Refusal as refusal:
        if refusal.cause is Cause.UNAVAILABLE:
            raise
        step.undo(mark)
        fail_item(step, commands.FailItem(work.item.id, refusal.message))


def _split_again(step: Step, subject: str, alarm: Alarm) -> None:
    run, table = _delayed_task(step, subject)
    clear_task(step, run, run.busy[table.task.id], completed=True)
    split(step, run, table)
    if alarm.incident and (AlarmKind.SPLIT, subject) in step.case.alarms:
        raise Refusal(Cause.INVALID, alarm.incident.message)
    settle(step)


def _delayed_task(step: Step, subject: str) -> tuple[NetInstance, TaskTable]:
    path, _, task = subject.partition(":")
    run = step.case.runs[path]
    return run, step.tables[run.net].tasks[task]


def _end_delay(step: Step, subject: str) -> None:
    run, table = _delayed_task(step, subject)
    loop_limits.count_task(step, run, table.task.id)
    set_timer_state(step, run, table.task.id, "expired")
    end_task(step, run, table, run.busy[table.task.id], {})
    settle(step)


def _set_timer_again(step: Step, subject: str) -> None:
    if work := step.case.works.get(subject):
        set_timer(step, step.case.run_of(work.item), step.table(work.item), work)
        return
    set_timer(step, *_delayed_task(step, subject), None)
    if (AlarmKind.DELAY, subject) not in step.case.alarms:
        _end_delay(step, subject)
