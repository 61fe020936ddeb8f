"""Finds the item that a command names, and checks that its actor may act on it."""

from marina.core.items import FINISHED, Item, Status
from marina.core.kernel.case import NetInstance, Work, above, by_serial
from marina.core.kernel.step import Step
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState, Reservation


def reservation_on(step: Step, run: NetInstance, task: str) -> Reservation | None:
    """The reservation that covers a task: its own, or that of a composite task above it."""
    while step.case.holds:
        for hold in step.case.holds.values():
            if hold.reservation.path == run.path and task in hold.reservation.tasks:
                return hold.reservation
        if not run.path:
            break
        run, task = step.case.runs[above(run.path)], run.task
    return None


def reserved_holder(step: Step, run: NetInstance, task: str) -> tuple[str, int]:
    """The `holder` and `held_until` of an item that nobody has taken."""
    reservation = reservation_on(step, run, task) if step.case.holds else None
    return (reservation.holder, reservation.until) if reservation else ("", 0)


def find(step: Step, name: str) -> Work:
    work = step.case.works.get(name)
    if work:
        return work
    if name.startswith("*"):
        return _find_reserved(step, name)
    for work in step.case.works.values():
        if name in work.former_ids:
            return work
    raise Refusal(
        Cause.NOT_FOUND,
        f"This case has no such work item of {name.partition(':')[2] or name}."
        " It may have been completed or cancelled.",
    )


def _find_reserved(step: Step, name: str) -> Work:
    position, _, task = name[1:].partition(":")
    case, holder = step.case, step.actor.holder
    if not any(hold.reservation.holder == holder for hold in case.holds.values()):
        raise Refusal(Cause.CONFLICT, "The reservation has expired or been revoked.")
    works = [
        work
        for work in case.works.values()
        if work.item.task == task
        and work.item.status is not Status.PARENT
        and reserved_holder(step, case.run_of(work.item), task)[0] == holder
    ]
    if position:
        numbered = enumerate(sorted(works, key=by_serial), 1)
        works = [work for number, work in numbered if str(number) == position]
    else:
        works = [work for work in works if work.item.status not in FINISHED]
    if len(works) != 1:
        raise Refusal(
            Cause.CONFLICT, f"Expected one reserved work item of {task}, but found {len(works)}."
        )
    return works[0]


def find_for_actor(step: Step, name: str, verb: str, expected: tuple[Status, ...]) -> Work:
    """The item, if it has one of these statuses and is free or the actor's."""
    work = find(step, name)
    expect(work.item, verb, expected)
    check_holder(step, work.item, verb)
    return work


def expect(item: Item, verb: str, expected: tuple[Status, ...]) -> None:
    if item.status is Status.PARENT and Status.PARENT not in expected:
        raise Refusal(
            Cause.CONFLICT,
            f'Cannot {verb} {item.task}: its status is "{item.status}". It has been started,'
            " and goes on as a child item with an id of its own.",
        )
    if item.status not in expected:
        raise Refusal(
            Cause.CONFLICT,
            f'Cannot {verb} {item.task}: its status is "{item.status}",'
            f" and must be {' or '.join(expected)}.",
        )


def check_holder(step: Step, item: Item, verb: str) -> None:
    if not item.holder or step.actor.overrides:
        return
    if item.holder != step.actor.holder:
        # Whoever loses a race for an item was not wrong to try.
        cause = Cause.CONFLICT if verb in ("start", "assign") else Cause.FORBIDDEN
        why = "it waits for a message" if item.is_waiting else "someone else holds it"
        raise Refusal(cause, f"Cannot {verb} {item.task}: {why}.")
    if 0 < item.held_until <= step.context.now:
        raise Refusal(
            Cause.CONFLICT, f"Cannot {verb} {item.task}: the lease or reservation has expired."
        )


def check_not_reserved(step: Step, run: NetInstance, task: str, holder: str) -> None:
    """Refuses if another holder has reserved the task for offline work.

    This binds administrators too, since the offline worker could not be told.
    """
    if reserved_holder(step, run, task)[0] not in ("", holder):
        raise Refusal(
            Cause.CONFLICT, f"{task} is reserved for offline work. End the reservation first."
        )


def check_running(step: Step) -> None:
    if step.case.state is CaseState.SUSPENDED:
        raise Refusal(Cause.CONFLICT, "The case is suspended. Resume it first.")
