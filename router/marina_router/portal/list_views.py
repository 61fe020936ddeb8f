"""How somebody has filtered and sorted a list of work, and the way back to that list."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import parse_qsl, quote, unquote

import msgspec
from fastapi import Response
from msgspec import Struct
from msgspec.structs import replace

from marina.core.refusals import Cause, Refusal
from marina.core.search_terms import parse_content, parse_typed
from marina.core.times import DAY
from marina.runtime.background import now_ms
from marina.web.pages.requests import address_of, own_page, page_address
from marina_router.portal.models import model_filter
from marina_router.portal.request_context import SITE, RequestContext
from marina_router.services import worklists
from marina_router.services.handovers import handed_over_since
from marina_router.services.records import Order, QueueFilter
from marina_router.services.rights import Right, allowed_specifications
from marina_router.services.search import checked_content

Show = Literal["", "overdue", "soon", "new"]

_LISTS = ("/work", "/work/unassigned", "/work/all")
SOON_MS = 2 * DAY


class ListQuery(Struct, frozen=True):
    """The parameters in a list's address, less its cursors."""

    q: str = ""
    model: str = ""
    task: str = ""
    who: str = ""
    show: Show = ""
    sort: Order = "urgent"


@dataclass
class ListView:
    query: ListQuery
    filters: dict[Show, QueueFilter]
    now: int
    refusal: Refusal | None  # of what is in the search box

    @property
    def wanted(self) -> QueueFilter:
        return self.filters[self.query.show]

    @property
    def is_filtered(self) -> bool:
        return replace(self.query, sort="urgent") != ListQuery()


async def view_at(context: RequestContext, address: str) -> ListView:
    try:
        query = msgspec.convert(dict(parse_qsl(address.partition("?")[2])), ListQuery)
    except msgspec.ValidationError:
        raise Refusal(Cause.NOT_FOUND, "There is no such page.") from None
    seen = await worklists.seen_until(context.tenant, context.person, not _is_refresh(context))
    now = now_ms()
    models, of_team = await model_filter(context, query.model), _is_of_team(address)
    if of_team:
        models = await allowed_specifications(context.tenant, context.person, Right.LEAD, models)
    wanted = QueueFilter(specifications=models, task=query.task)
    refusal = None
    try:
        sees_all = of_team or context.person.administrator
        wanted = _searching(wanted, query.q, sees_all)
        if wanted.content and not sees_all:
            scope = await worklists.word_scope(context.tenant, context.person)
            wanted = replace(wanted, scope=scope)
        content = await checked_content(context.tenant, wanted.content, models)
        wanted = replace(wanted, content=content)
    except Refusal as refused:
        wanted, refusal = replace(wanted, specifications=()), refused
    filters: dict[Show, QueueFilter] = {
        "": wanted,
        "overdue": replace(wanted, due_before=now),
        "soon": replace(wanted, due_before=now + SOON_MS),
        "new": replace(
            wanted, enabled_after=seen, or_handed=await handed_over_since(context.tenant, seen)
        ),
    }
    return ListView(query, filters, now, refusal)


def _is_of_team(address: str) -> bool:
    return address.partition("?")[0] not in ("", "/work")


def _searching(wanted: QueueFilter, text: str, compares: bool) -> QueueFilter:
    # Comparisons would tell a clerk values that no form shows them.
    content = parse_typed(text) if compares else parse_content(text)
    number = re.fullmatch(r"\s*#?([0-9]{1,15})\s*", text)
    return replace(wanted, content=content, or_number=int(number[1]) if number else 0)


def _is_refresh(context: RequestContext) -> bool:
    return "x-refresh" in context.request.headers


def remember_list(context: RequestContext, response: Response) -> Response:
    """Makes this page the one to which `list_address` leads back."""
    if not _is_refresh(context):
        kept = quote(f"{context.person.id} {address_of(context.request)}", safe="")
        SITE.set_cookie(context.request, response, "list", kept)
    return response


def list_address(context: RequestContext) -> str:
    """The list from which a form was sent, or else the one that this person saw last."""
    person_id, _, last = unquote(SITE.cookie(context.request, "list")).partition(" ")
    candidates = (page_address(context.request), last if person_id == context.person.id else "")
    return next((one for one in candidates if own_page(one).partition("?")[0] in _LISTS), "/work")
