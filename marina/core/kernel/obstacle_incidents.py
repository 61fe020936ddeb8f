"""Keeps an incident for each work item that a caller could not start or complete.

It blocks nothing. It ends when the item goes on, or when a trial shows that it could.
"""

from marina.core import commands
from marina.core.events import (
    CaseDataUpdated,
    CaseMigrated,
    ItemChanged,
    ItemDataUpdated,
    ItemEnabled,
)
from marina.core.items import SERVICE, UNFINISHED, Attempt, Status
from marina.core.kernel.case import Alarm, AlarmKind, Work, by_serial
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step
from marina.core.kernel.work import begin, finish
from marina.core.model import Gateway
from marina.core.refusals import Cause, Refusal
from marina.core.views import Done

_MESSAGE_LENGTH = 2000
_CORRECTIONS = (CaseDataUpdated, ItemDataUpdated, CaseMigrated)


def report(step: Step, command: commands.ReportObstacle) -> Done:
    alarms, name = step.case.alarms, command.item
    work = step.case.works.get(name)
    if work is None or work.item.status not in UNFINISHED:
        return Done()
    if (failure := alarms.get((AlarmKind.RETRY, name))) and failure.incident:
        return Done()
    message = command.message[:_MESSAGE_LENGTH]
    alarm = alarms.get((AlarmKind.OBSTACLE, name))
    if not (alarm and alarm.incident and alarm.incident.message == message):
        step.raise_incident(AlarmKind.OBSTACLE, name, message)
        alarm = alarms[AlarmKind.OBSTACLE, name]
    if alarm.attempt != command.attempt:
        step.set(alarm, "attempt", command.attempt)
        step.grown(alarm, sum(map(len, (command.attempt.output or {}).values())))
    return Done()


def retry(step: Step, alarm: Alarm) -> None:
    """Retries an obstacle's incident, and refuses if the obstacle is still there.

    It does not start or complete the item, because that command's caller was told that it failed.
    """
    work = step.case.works[alarm.subject]
    _try_and_undo(step, work, alarm.attempt or Attempt())
    step.disarm(alarm.subject, AlarmKind.OBSTACLE)
    # A service acts on an announcement, and does not try a second time by itself.
    item, gateway = work.item, step.table(work.item).decomposition
    with_service = item.holder == SERVICE and isinstance(gateway, Gateway) and gateway.service
    if item.status is Status.ENABLED or item.is_free or with_service:
        step.events.append(ItemEnabled(item, again=True))


def resolve_cleared(step: Step) -> None:
    """Resolves the incidents of obstacles that this step's changes to the data have removed."""
    corrected = any(isinstance(one, _CORRECTIONS) for one in step.events)
    if not corrected and not any(
        isinstance(one, ItemChanged) and one.output for one in step.events
    ):
        return
    obstacles = [one for one in step.case.alarms.values() if one.purpose is AlarmKind.OBSTACLE]
    for alarm in sorted(obstacles, key=by_serial):
        # Instances can be thousands, too many to try at each completion of another.
        if corrected or step.case.works[alarm.subject].item.parent is None:
            try:
                retry(step, alarm)
            except Refusal as refusal:
                if refusal.cause is Cause.UNAVAILABLE:
                    raise


def _try_and_undo(step: Step, work: Work, attempt: Attempt) -> None:
    step.tick()
    step.firings = step.copied = step.subnets = 0
    mark = step.mark()
    try:
        if not work.item.started_at:
            work = begin(step, work)
        if attempt.output is not None:
            finish(step, work, Status.COMPLETE, attempt.output, frozenset(attempt.unknown), "")
        settle(step)
    finally:
        step.undo(mark)
