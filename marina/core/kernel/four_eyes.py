"""The kernel's checks of four eyes, for people and for callers who name nobody."""

from marina.core.audiences import barred_by_four_eyes, under_four_eyes
from marina.core.commands import FourEyes
from marina.core.events import FourEyesOverridden
from marina.core.items import Item
from marina.core.kernel.holders import check_holder, find
from marina.core.kernel.step import Step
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
        step.events.append(FourEyesOverridden(item))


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
