"""The kernel's checks of four eyes, for people and for callers who name nobody."""

from marina.core.audiences import (
    CLEARED,
    UNKNOWN,
    Performers,
    barred_by_four_eyes,
    under_four_eyes,
    unknown_partners,
)
from marina.core.commands import FourEyes
from marina.core.events import FourEyesOverridden
from marina.core.items import Item, person_in
from marina.core.kernel.holders import check_holder, find
from marina.core.kernel.step import Step
from marina.core.model import Task
from marina.core.refusals import Cause, Refusal

UNDER_FOUR_EYES = (
    "is under four eyes. Do it as a person, or set override_four_eyes, which history will show."
)


def check_unnamed(step: Step, item_id: str, four_eyes: FourEyes) -> None:
    tasks = under_four_eyes(step.spec)
    if tasks and (item := find(step, item_id).item).task in tasks:
        if four_eyes is FourEyes.REFUSE:
            if item.started_at:  # an override would not help whoever has lost the item
                check_holder(step, item, "complete")
            raise Refusal(Cause.FORBIDDEN, f"{item.task} {UNDER_FOUR_EYES}")
        if four_eyes is FourEyes.UNTOLD:
            record_unknown_performer(step, step.table(item).task)
        else:
            step.events.append(FourEyesOverridden(item))


def record_unknown_performer(step: Step, task: Task) -> None:
    """Notes that anyone may have done a task, if it is one that people do."""
    gateway = step.spec.gateways.get(task.decomposition)
    if gateway and not (gateway.automated or gateway.service):
        known = filter(person_in, step.case.performers.get(task.id, ()))
        step.put(step.case.performers, task.id, [UNKNOWN, *known])


def clear_holder(step: Step, item: Item, holder: str) -> None:
    """Takes an administrator's word that a holder did not do the item's unknown partners."""
    performers = step.case.performers
    if partners := unknown_partners(step.table(item).task, performers, holder):
        for task in partners:
            step.put(performers, task, [*performers[task], CLEARED + holder])
        step.events.append(FourEyesOverridden(item))


def check_partners_known(task: Task, performers: Performers, holder: str) -> None:
    if partners := unknown_partners(task, performers, holder):
        raise Refusal(
            Cause.FORBIDDEN,
            f"{task.id} must be done by someone else than {', '.join(partners)} (four eyes), and"
            " YAWL has not told who did that, if anyone. An administrator must assign this item,"
            " and override four eyes.",
        )


def check_unnamed_start(step: Step, item: Item) -> None:
    """Refuses a caller who could not end the item, before it does the work."""
    if step.table(item).task.separated_from:
        raise Refusal(Cause.FORBIDDEN, f"{item.task} {UNDER_FOUR_EYES}")


def check_performer(step: Step, item: Item) -> None:
    """Refuses a barred person. A worklist's own check misses two completions at one moment."""
    person = (step.actor.performer or step.actor.holder).removeprefix("person:")
    if person in barred_by_four_eyes(step.table(item).task, step.case.performers):
        why = "must be done by someone else than another task in this case (four eyes)."
        raise Refusal(Cause.FORBIDDEN, f"{item.task} {why}")
    if step.actor.person:
        check_partners_known(step.table(item).task, step.case.performers, f"person:{person}")
