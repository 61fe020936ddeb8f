"""A person's own copy of a draft, and the page that shows it once its item has left their hands."""

from dataclasses import dataclass, field

import msgspec
from fastapi import Response

from marina.core import events
from marina.core.history import HistoryEvent, is_skipped_or_timed_out
from marina.core.items import Item, Status
from marina.core.kernel.holders import UNFINISHED
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from marina.runtime.background import now_ms
from marina.runtime.retry import ignoring_refusals
from marina.store import drafts
from marina.store.drafts import Draft
from marina.web.forms import Submission
from marina.web.pages.unsent import typed_in
from marina_router.portal.descriptions import author
from marina_router.portal.request_context import RequestContext, title_of
from marina_router.services.cases import HIGHEST_NUMBER
from marina_router.services.search import case_row, history

_EVENTS_AT_ONCE = 1000
_MOST_PAGES = 20


class Content(msgspec.Struct, frozen=True):
    fields: dict[str, str]
    seen: dict[str, str] | None = None  # only if the work item never got these fields

    @property
    def typed(self) -> list[tuple[str, str]]:
        return typed_in(self.fields.items())

    @property
    def pending(self) -> Submission | None:
        return None if self.seen is None else Submission(self.fields, seen=self.seen)


@dataclass
class _Past:
    """What a case's history says of one item."""

    item: Item | None = None  # as it was last
    specification_id: int = 0  # as in the event that `item` is from
    holders: set[str] = field(default_factory=set)
    timed_out: bool = False
    completion: HistoryEvent | None = None


async def keep(
    context: RequestContext, number: int, serial: int, title: str, content: Content
) -> None:
    text = msgspec.json.encode(content).decode()
    draft = Draft(number, serial, context.person.holder, title, now_ms(), text)
    await context.tenant.router.database.write_statement(drafts.put_draft, context.tenant.id, draft)


async def find(context: RequestContext, number: int, serial: int) -> Content | None:
    if max(number, serial) > HIGHEST_NUMBER:
        return None
    which = (context.tenant.id, number, serial, context.person.holder)
    draft = await context.tenant.router.read(drafts.find_draft, *which)
    return msgspec.json.decode(draft.content, type=Content) if draft else None


async def discard(context: RequestContext, number: int, serial: int) -> None:
    if await find(context, number, serial):
        which = (context.tenant.id, number, serial, context.person.holder)
        await context.tenant.router.database.write_statement(drafts.delete_draft, *which)


async def gone_page(
    context: RequestContext, number: int, serial: int, refusal: Refusal
) -> Response:
    """Why the item is no longer this person's, and their text. To others it is `refusal`."""
    if refusal.cause is Cause.UNAVAILABLE:
        raise refusal
    past = _Past()
    with ignoring_refusals():
        past = await _past_of(context, number, serial)
    content, item = await find(context, number, serial), past.item
    if not item or not (content or context.person.holder in past.holders):
        raise refusal
    case = await case_row(context.tenant, number)
    spec = await context.tenant.model(past.specification_id or case.specification_id)
    title = title_of(spec.task(item.net, item.task))
    if (sent := await context.submission(None)) and typed_in(sent.fields.items()):
        content = Content(sent.fields, sent.seen or {})
        await keep(context, number, serial, title, content)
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


async def _past_of(context: RequestContext, number: int, serial: int) -> _Past:
    past, cursor = _Past(), ""
    for _ in range(_MOST_PAGES):
        page = await history(context.tenant, number, cursor, _EVENTS_AT_ONCE)
        for history_event in page.rows:
            _note(past, serial, history_event)
        if not (cursor := page.cursor):
            break
    return past


def _note(past: _Past, serial: int, history_event: HistoryEvent) -> None:
    event, last = history_event.event, past.item
    if isinstance(event, events.TimerExpired) and last and not past.completion:
        past.timed_out |= event.item.serial in (serial, last.parent)
    if isinstance(event, events.ItemEvent) and event.item.serial == serial:
        past.item, past.specification_id = event.item, history_event.specification_id
        past.holders.add(event.item.holder)
        done = event.item.status in (Status.COMPLETE, Status.FORCED_COMPLETE)
        if done and isinstance(event, events.ItemChanged) and not is_skipped_or_timed_out(event):
            past.completion = history_event


def _cause(context: RequestContext, item: Item, past: _Past, cancelled: bool) -> str:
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
