"""The page that says why a work item has left a person's hands, and shows what they typed."""

from dataclasses import dataclass, field

from fastapi import Response

from marina.core import events
from marina.core.history import HistoryEvent, is_skipped_or_timed_out
from marina.core.items import COMPLETED, UNFINISHED, Item
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from marina.runtime.retry import ignoring_refusals
from marina.web.pages.unsent import typed_in
from marina_router.portal.descriptions import author
from marina_router.portal.request_context import RequestContext, title_of
from marina_router.services import drafts
from marina_router.services.search import case_row, history

_EVENTS_AT_ONCE = 1000
_MOST_PAGES = 20


@dataclass
class _ItemHistory:
    """What a case's history says of one item."""

    item: Item | None = None  # as it was last
    specification_id: int = 0  # as in the event that `item` is from
    holders: set[str] = field(default_factory=set)
    timed_out: bool = False
    completion: HistoryEvent | None = None


async def gone_page(
    context: RequestContext, number: int, serial: int, refusal: Refusal
) -> Response:
    """Show why an item is no longer this person's, with their text. Others get `refusal`."""
    if refusal.cause is Cause.UNAVAILABLE:
        raise refusal
    past = _ItemHistory()
    with ignoring_refusals():
        past = await _item_history(context, number, serial)
    content, item = await drafts.find(context.tenant, context.person, number, serial), past.item
    if not item or not (content or context.person.holder in past.holders):
        raise refusal
    case = await case_row(context.tenant, number)
    spec = await context.tenant.model(past.specification_id or case.specification_id)
    title = title_of(spec.task(item.net, item.task))
    if (sent := await context.submission(None)) and typed_in(sent.fields.items()):
        content = drafts.Content(sent.fields, sent.seen or {})
        await drafts.keep(context.tenant, context.person, number, serial, title, content)
        if context.restored:
            context.restored.placed = True
    return context.page(
        "draft.html",
        status=409 if context.request.method == "POST" else 404,
        title=title,
        number=number,
        path=f"/work/{number}/{serial}",
        cause=_cause(context, item, past, case.state == CaseState.CANCELLED),
        content=content,
    )


async def _item_history(context: RequestContext, number: int, serial: int) -> _ItemHistory:
    past, cursor = _ItemHistory(), ""
    for _ in range(_MOST_PAGES):
        page = await history(context.tenant, number, cursor, _EVENTS_AT_ONCE)
        for history_event in page.rows:
            _note(past, serial, history_event)
        if not (cursor := page.cursor):
            break
    return past


def _note(past: _ItemHistory, serial: int, history_event: HistoryEvent) -> None:
    event, last = history_event.event, past.item
    if isinstance(event, events.TimerExpired) and last and not past.completion:
        past.timed_out |= event.item.serial in (serial, last.parent)
    if isinstance(event, events.ItemEvent) and event.item.serial == serial:
        past.item, past.specification_id = event.item, history_event.specification_id
        past.holders.add(event.item.holder)
        done = event.item.status in COMPLETED
        if done and isinstance(event, events.ItemChanged) and not is_skipped_or_timed_out(event):
            past.completion = history_event


def _cause(context: RequestContext, item: Item, past: _ItemHistory, cancelled: bool) -> str:
    who, mine = context.organisation.holder_name(item.holder), item.holder == context.person.holder
    if past.timed_out:
        return "The time for this work item has run out, and the case has gone on without it."
    if past.completion:
        by = author(context.organisation, past.completion)
        return f"This work item has already been completed{by and f' by {by}'}."
    if cancelled:
        return "The case has been cancelled, and this work item with it."
    if item.status not in UNFINISHED:
        return "This work item has been skipped or withdrawn, and is no longer needed."
    if not item.holder:
        return "This work item has been released, and is no longer in your hands."
    if mine:
        return "This work item is no longer open as it was. See whether it is among your work."
    return f"This work item has been reassigned to {who}."
