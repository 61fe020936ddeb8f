"""Finds a case's earliest alarm without looking at them all."""

from heapq import heappop, heappush

from marina.core.kernel.case import Alarm, Case
from marina.core.views import CaseState


def schedule(case: Case, alarm: Alarm) -> None:
    heappush(case.alarm_heap, (alarm.due, alarm.serial, alarm.purpose, alarm.subject))


def rebuild(case: Case) -> None:
    case.alarm_heap = []
    for alarm in case.alarms.values():
        if alarm.incident is None:
            schedule(case, alarm)


def earliest(case: Case) -> Alarm | None:
    """Returns the next alarm that is due.

    It drops the index entries of removed alarms, so undoing a removal afterwards needs a `rebuild`.
    """
    while case.alarm_heap:
        due, serial, purpose, subject = case.alarm_heap[0]
        alarm = case.alarms.get((purpose, subject))
        if alarm and alarm.serial == serial and alarm.due == due and alarm.incident is None:
            return alarm
        heappop(case.alarm_heap)
    return None


def update_due(case: Case) -> None:
    if len(case.alarm_heap) > 2 * len(case.alarms) + 16:
        rebuild(case)
    alarm = earliest(case)
    case.due = alarm.due if alarm and case.state is not CaseState.SUSPENDED else 0
