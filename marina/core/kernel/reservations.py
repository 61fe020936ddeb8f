"""Keeps tasks for someone who works on them offline."""

from msgspec.structs import replace

from marina.core import commands
from marina.core.items import UNFINISHED
from marina.core.kernel.assignments import record_change, released
from marina.core.kernel.case import AlarmKind, Hold, Work, by_serial
from marina.core.kernel.holders import check_not_reserved, check_running, reservation_on
from marina.core.kernel.reads import case_view, find_run
from marina.core.kernel.step import Step
from marina.core.kernel.teardown import drop_hold
from marina.core.kernel.work import check_future
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseView, Done, Reservation


def reserve(step: Step, command: commands.Reserve) -> CaseView:
    """Reserves tasks of one net instance for the actor.

    A second reservation by one holder in one net adds to the first, and sets its end anew.
    """
    check_running(step)
    check_future(step, command.until)
    case, holder = step.case, step.actor.holder
    run = find_run(step, command.path)
    for task in command.tasks:
        if task not in step.spec.nets[run.net].tasks:
            raise Refusal(Cause.NOT_FOUND, f"The net {run.net} has no task {task}.")
        check_not_reserved(step, run, task, holder)
    tasks = tuple(command.tasks)
    if earlier := case.holds.get(f"{run.path}:{holder}"):
        drop_hold(step, earlier)
        tasks = earlier.reservation.tasks + tasks
    reservation = Reservation(holder, run.path, tuple(dict.fromkeys(tasks)), command.until)
    hold = Hold(step.next_serial(), reservation)
    step.add(hold)
    step.put(case.holds, hold.key, hold)
    step.arm(AlarmKind.RESERVATION, hold.key, command.until)
    _refuse_others_inside(step, hold)
    for work in _items_under(step, hold):
        item = work.item
        if item.holder not in ("", holder):
            raise Refusal(Cause.CONFLICT, f"Cannot reserve {item.task}: someone else holds it.")
        step.disarm(item.id, AlarmKind.LEASE)
        record_change(step, work, replace(item, holder=holder, held_until=command.until))
    return case_view(step, detail=True)


def _refuse_others_inside(step: Step, hold: Hold) -> None:
    for other in step.case.holds.values():
        inner = other.reservation
        around = reservation_on(step, step.case.runs[inner.path], "")
        if around is hold.reservation and inner.holder != around.holder:
            raise Refusal(Cause.CONFLICT, "Someone else has reserved part of these tasks.")


def _items_under(step: Step, hold: Hold) -> list[Work]:
    return [
        work
        for work in sorted(step.case.works.values(), key=by_serial)
        if work.item.status in UNFINISHED
        and reservation_on(step, step.case.run_of(work.item), work.item.task) is hold.reservation
    ]


def end_reservation(step: Step, command: commands.EndReservation) -> Done:
    if command.holder != step.actor.holder and not step.actor.overrides:
        raise Refusal(Cause.FORBIDDEN, "Only its holder or an administrator ends a reservation.")
    for hold in sorted(step.case.holds.values(), key=by_serial):
        if hold.reservation.holder == command.holder:
            release_hold(step, hold)
    return Done()


def release_hold(step: Step, hold: Hold) -> None:
    works = _items_under(step, hold)
    drop_hold(step, hold)
    for work in works:
        record_change(step, work, released(step, work.item))
