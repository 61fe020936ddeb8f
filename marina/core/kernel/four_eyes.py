"""Keeps a caller who names nobody from ending a task under four eyes unnoticed."""

from marina.core.audiences import under_four_eyes
from marina.core.commands import FourEyes
from marina.core.events import FourEyesOverridden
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
