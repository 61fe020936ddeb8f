"""Searches that go page by page. They read the database, and need no engine."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec.structs import replace

from marina.core.caching import cached_async
from marina.core.history import HistoryEvent
from marina.core.refusals import Cause, Refusal, invalid_input, no_such_case
from marina.core.search_checks import Value, by_type, problems_with, searched_values, values_named
from marina.core.search_terms import Comparison, Content, content_of
from marina.core.versions import normal_version
from marina.runtime.background import now_ms
from marina.store import search, search_index
from marina.store.search import OPEN_STATES as OPEN_STATES
from marina.store.search import CaseFilter as CaseFilter
from marina.store.search import CaseRow, IncidentRow, ItemRow, Position
from marina.store.search import ItemFilter as ItemFilter
from marina.store.steps import read_history, steps_that_fit
from marina_router.routing.memory import PAGE_BYTES
from marina_router.routing.router import Tenant
from marina_router.services.cases import HIGHEST_NUMBER, locate
from marina_router.services.specifications import all_uploads
from marina_router.services.suggestions import suggestion

PAGE_SIZE = 50
_MOST_MODELS = 200  # that are read for the types of the variables in a search
CURSOR = r"([0-9]{1,15})_(-?[0-9]{1,15})"

Row = TypeVar("Row")


@dataclass(slots=True)
class Page(Generic[Row]):
    rows: list[Row]
    cursor: str  # of the next page; empty on the last


def position_of(cursor: str) -> Position | None:
    if not cursor:
        return None
    if not (parts := re.fullmatch(CURSOR, cursor)):
        message = "The cursor must be one that an earlier page gave."
        raise invalid_input(message, "cursor")
    return int(parts[1]), int(parts[2])


def _cursor(position: Position) -> str:
    return "{}_{}".format(*position)


def page_of(rows: list[Row], limit: int, position: Callable[[Row], Position]) -> Page[Row]:
    """Cut rows to a page. `rows` has one more than `limit` if there is a next page."""
    more = len(rows) > limit
    return Page(rows[:limit], _cursor(position(rows[limit - 1])) if more else "")


async def specification_ids(tenant: Tenant, name: str, version: str = "") -> tuple[int, ...]:
    """The ids of all uploads with this identifier or URI, unloaded ones too."""
    return tuple(
        record.id
        for record in await all_uploads(tenant)
        if name in (record.key, record.uri) and normal_version(version) in ("", record.version)
    )


async def specification_filter(tenant: Tenant, name: str, version: str) -> tuple[int, ...] | None:
    """The ids of the specifications that a search names, or None for any."""
    if version and not name:
        message = "A version can be given only together with its specification."
        raise invalid_input(message, "version")
    return await specification_ids(tenant, name, version) if name else tenant.shown_among()


async def case_row(tenant: Tenant, number: int) -> CaseRow:
    valid = 0 < number <= HIGHEST_NUMBER
    row = await tenant.read(search.find_case, number) if valid else None
    if not row or not tenant.shows(row.specification_id):
        raise no_such_case(number)
    return row


async def checked_content(
    tenant: Tenant, content: Content, among: Collection[int] | None
) -> Content:
    """Reads a search by the types in these specifications, or refuses one that can fit nothing."""
    if content.comparisons:
        ids = [one.id for one in await all_uploads(tenant)] if among is None else among
        if 0 < len(ids) <= _MOST_MODELS:
            models = [await _values_of(tenant, id) for id in sorted(ids, reverse=True)]
            typed = [_checked(one, models) for one in content.comparisons]
            content = content_of(content.words, typed)
    if content:
        await _index_is_built(tenant)
    return content


def _checked(comparison: Comparison, models: list[Mapping[str, list[Value]]]) -> Comparison:
    if any("" in problems_with(comparison, one) for one in models if values_named(comparison, one)):
        return by_type(comparison, [v for one in models for v in values_named(comparison, one)])
    problems = (problem for values in models for problem in problems_with(comparison, values))
    paths = {one.path: one.path for values in models for [one, *_] in values.values()}
    name = comparison.path[:60]
    unknown = f"None of these models has a variable {name} that can be searched."
    raise invalid_input(next(problems, "") or unknown + suggestion(name, paths), "where")


@cached_async
async def _values_of(tenant: Tenant, specification_id: int) -> Mapping[str, list[Value]]:
    return searched_values(await tenant.model(specification_id))


@cached_async
async def _index_is_built(tenant: Tenant) -> None:
    if not await tenant.read(search_index.is_built):
        raise Refusal(
            Cause.UNAVAILABLE,
            "The search index is being built, as it is after an upgrade, a restore or an import."
            " Until it is ready, search without words or comparisons.",
        )


async def find_cases(
    tenant: Tenant, wanted: CaseFilter, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[CaseRow]:
    """Search cases, newest first: by the time that `wanted` limits, or else by number."""
    if "\0" in wanted.reference:
        return Page([], "")
    content = await checked_content(tenant, wanted.content, wanted.specifications)
    wanted = replace(wanted, content=content, now=now_ms())
    rows = await tenant.read(search.search_cases, wanted, position_of(cursor), limit + 1)
    order = search.case_order(wanted)
    return page_of(rows, limit, lambda row: (getattr(row, order), row.number))


async def find_items(
    tenant: Tenant, wanted: ItemFilter, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[ItemRow]:
    if "\0" in wanted.task + wanted.holder:
        return Page([], "")
    content = await checked_content(tenant, wanted.content, wanted.specifications)
    wanted = replace(wanted, content=content, now=now_ms())
    if tenant.attached and not (cursor or wanted.holder):
        await tenant.router.attached.index_items(tenant)
    rows = await tenant.read(search.search_items, wanted, position_of(cursor), limit + 1)
    return page_of(rows, limit, lambda row: (row.number, row.serial))


async def find_incidents(
    tenant: Tenant, number: int = 0, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[IncidentRow]:
    after, versions = position_of(cursor), tenant.shown_among()
    rows = await tenant.read(search.search_incidents, number, after, limit + 1, versions)
    return page_of(rows, limit, lambda row: (row.number, row.serial))


async def require_history(tenant: Tenant, number: int) -> None:
    """Refuse a case whose history Marina does not keep, rather than show it as empty."""
    if tenant.attached:
        await tenant.router.attached.require_own(tenant, number, "only YAWL's log has its history")


async def history(
    tenant: Tenant, number: int, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[HistoryEvent]:
    """Read a page of a case's history, oldest first. A page of large events is cut short."""
    await locate(tenant, number)
    _, last = position_of(cursor) or (number, 0)
    found: list[HistoryEvent] = []
    start = max(last, 0) + 1
    while start and len(found) <= limit:  # a step need not have any event
        place = (number, start)
        steps = await tenant.read(steps_that_fit, *place, limit + 1, PAGE_BYTES)
        more, start = await tenant.read_large(read_history, *place, steps)
        found += more
        if steps <= limit and 0 < len(found) <= limit:
            return Page(found, _cursor((number, found[-1].sequence)))
    return page_of(found, limit, lambda history_event: (number, history_event.sequence))
