"""An event with its place in the history of its case, and what it says about who did what."""

from msgspec import Struct

from marina.core.automation.codelets import CODELET
from marina.core.events import AnyEvent, ItemChanged
from marina.core.items import ENGINE, SKIPPED, TIMED_OUT, Status, person_in


class HistoryEvent(Struct, frozen=True, array_like=True):
    sequence: int  # rises within a case, not always by one
    at: int
    actor: str
    event: AnyEvent
    person: str = ""  # the actor's id, which unlike a user name never passes to someone else
    specification_id: int = 0  # the version that it happened on; 0 if its case has had only one


def author_of(history_event: HistoryEvent) -> tuple[str, str]:
    """The name of whoever did it, and their id if they are known to be a person."""
    event = history_event.event
    if type(event) is not ItemChanged:
        return history_event.actor, history_event.person
    item = event.item
    starts = (event.old, item.status) == (Status.FIRED, Status.EXECUTING)
    if not event.note and (starts or item.status is Status.COMPLETE):
        if item.holder == CODELET.holder:  # in the step of whoever did the task before
            return CODELET.name, ""
        # Steps that 0.1.0 stored name no person, but only its holder starts or completes an item.
        return history_event.actor, history_event.person or person_in(item.holder)
    return history_event.actor, history_event.person


def is_nominal_start(event: AnyEvent) -> bool:
    """Whether an event only passes an item through Executing on its way to a skip, cancel or
    timeout.

    YAWL's services expect to hear of that. Nobody has started it, so history leaves it out.
    """
    if type(event) is not ItemChanged or event.item.status is not Status.EXECUTING:
        return False
    return bool(event.note) or event.item.holder == ENGINE.holder


def is_skipped_or_timed_out(event: AnyEvent) -> bool:
    """Whether the event ends an item by a skip or a timeout, so that nobody gave its output."""
    return (
        type(event) is ItemChanged
        and event.output is not None
        and event.note in (SKIPPED, TIMED_OUT)
    )


def ended_unstarted(history_event: HistoryEvent) -> bool:
    """Whether the item was skipped or timed out before anybody started it."""
    event = history_event.event
    if type(event) is not ItemChanged or not is_skipped_or_timed_out(event):
        return False
    if event.note == TIMED_OUT:
        return event.item.holder == ENGINE.holder
    return event.item.started_at == history_event.at
