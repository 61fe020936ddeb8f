"""A person's own copy of a draft, and the page that shows it once its item has left their hands."""

from dataclasses import dataclass, field

import msgspec
from fastapi import Response

from engine_api.running import now_ms
from router.forms import Submission
from router.operations.cases import HIGHEST_NUMBER
from router.operations.search import case_row, history
from router.pages.unsent import typed_in
from router.patience import ignoring_refusals
from router.portal.visits import Visit, title_of
from router.portal.wording import author
from store import drafts
from store.drafts import Draft
from workflow import events
from workflow.history import Happening, is_passed_over
from workflow.items import Item, Status
from workflow.kernel.holders import UNFINISHED
from workflow.refusals import Cause, Refusal
from workflow.views import CaseState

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
    holders: set[str] = field(default_factory=set)
    timed_out: bool = False
    completion: Happening | None = None


async def keep(visit: Visit, number: int, serial: int, title: str, content: Content) -> None:
    text = msgspec.json.encode(content).decode()
    draft = Draft(number, serial, visit.person.holder, title, now_ms(), text)
    await visit.router.database.write_statement(drafts.put_draft, visit.tenant.id, draft)


async def find(visit: Visit, number: int, serial: int) -> Content | None:
    if max(number, serial) > HIGHEST_NUMBER:
        return None
    which = (visit.tenant.id, number, serial, visit.person.holder)
    draft = await visit.router.read(drafts.find_draft, *which)
    return msgspec.json.decode(draft.content, type=Content) if draft else None


async def discard(visit: Visit, number: int, serial: int) -> None:
    if await find(visit, number, serial):
        which = (visit.tenant.id, number, serial, visit.person.holder)
        await visit.router.database.write_statement(drafts.delete_draft, *which)


async def gone_page(visit: Visit, number: int, serial: int, refusal: Refusal) -> Response:
    """Why the item is no longer this person's, and their text. To others it is `refusal`."""
    if refusal.cause is Cause.UNAVAILABLE:
        raise refusal
    past = _Past()
    with ignoring_refusals():
        past = await _past_of(visit, number, serial)
    content, item = await find(visit, number, serial), past.item
    if not item or not (content or visit.person.holder in past.holders):
        raise refusal
    case = await case_row(visit.router, visit.tenant, number)
    spec = await visit.router.model(visit.tenant, case.specification_id)
    title = title_of(spec.task(item.net, item.task))
    if (sent := await visit.submission(None)) and typed_in(sent.fields.items()):
        content = Content(sent.fields, sent.seen or {})
        await keep(visit, number, serial, title, content)
        if visit.restored:
            visit.restored.placed = True
    return visit.page(
        "draft.html",
        status=409 if visit.request.method == "POST" else 404,
        title=title,
        number=number,
        path=f"/work/{number}/{serial}",
        cause=_cause(visit, item, past, case.state == CaseState.CANCELLED),
        content=content,
    )


async def _past_of(visit: Visit, number: int, serial: int) -> _Past:
    past, cursor = _Past(), ""
    for _ in range(_MOST_PAGES):
        page = await history(visit.router, visit.tenant, number, cursor, _EVENTS_AT_ONCE)
        for happening in page.rows:
            _note(past, serial, happening)
        if not (cursor := page.cursor):
            break
    return past


def _note(past: _Past, serial: int, happening: Happening) -> None:
    event, last = happening.event, past.item
    if isinstance(event, events.TimerExpired) and last and not past.completion:
        past.timed_out |= event.item.serial in (serial, last.parent)
    if isinstance(event, events.ItemEvent) and event.item.serial == serial:
        past.item = event.item
        past.holders.add(event.item.holder)
        done = event.item.status in (Status.COMPLETE, Status.FORCED_COMPLETE)
        if done and isinstance(event, events.ItemChanged) and not is_passed_over(event):
            past.completion = happening


def _cause(visit: Visit, item: Item, past: _Past, cancelled: bool) -> str:
    who, mine = visit.organisation.holder_name(item.holder), item.holder == visit.person.holder
    if past.timed_out:
        return "The time for this work item has run out, and the case has gone on without it."
    if past.completion:
        by = author(visit.organisation, past.completion)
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
