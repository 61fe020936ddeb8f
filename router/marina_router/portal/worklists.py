"""Lists of work: a person's own, the administrator's queue, and all of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response

from marina.core.model import Specification, Task
from marina.runtime.background import now_ms
from marina.web.languages import gettext
from marina.web.pages import text_of
from marina.web.pages.requests import address_of
from marina_router.portal.list_views import (
    SOON_MS,
    ListView,
    Show,
    list_address,
    remember_list,
    view_at,
)
from marina_router.portal.models import model_options
from marina_router.portal.request_context import (
    Administrator,
    Lead,
    RequestContext,
    Staff,
    title_of,
)
from marina_router.services import absences, drafts, piles, worklists
from marina_router.services.destinations import recipients_of
from marina_router.services.notes import note_counts
from marina_router.services.offline import checkouts
from marina_router.services.records import (
    MOST_COUNTED,
    NEVER,
    CaseRow,
    Queue,
    QueueFilter,
    QueueRow,
)
from marina_router.services.rights import Right, allowed_specifications
from marina_router.services.search import PAGE_SIZE
from marina_router.services.titles import titles_of

routes = APIRouter()
_PERSONAL_PAGE = 25


@dataclass
class Listed:
    row: QueueRow
    spec: Specification
    task: Task
    case: CaseRow
    title: str
    notes: int
    is_new: bool

    @property
    def due_at(self) -> int:
        return self.row.deadline if self.row.deadline < NEVER else 0

    @property
    def is_due_soon(self) -> bool:
        return self.row.deadline <= now_ms() + SOON_MS


@dataclass
class Section:
    rows: list[Listed]
    cursor: str
    counts: dict[Show, int]


async def _described(
    context: RequestContext, rows: Sequence[QueueRow], new: QueueFilter
) -> list[Listed]:
    tenant, numbers = context.tenant, {row.number for row in rows}
    cases, notes = await worklists.cases_of(tenant, numbers), await note_counts(tenant, numbers)
    titles, listed = await titles_of(tenant, rows), []
    for row in rows:
        if case := cases.get(row.number):
            spec = await tenant.model(row.specification_id)
            title = titles.get((case.number, row.serial))
            task = spec.task(row.net, row.task)
            is_new = row.enabled_at > new.enabled_after or (row.number, row.serial) in new.or_handed
            listed.append(
                Listed(row, spec, task, case, title or "", notes.get(row.number, 0), is_new)
            )
    return listed


async def open_work_of(context: RequestContext, number: int, cursor: str) -> Section:
    page = await worklists.read_page(
        context.tenant, Queue(number=number), QueueFilter(), "oldest", cursor
    )
    return Section(
        await _described(context, page.rows, QueueFilter(enabled_after=NEVER)), page.cursor, {}
    )


async def _section(
    context: RequestContext, view: ListView, queue: Queue, cursor: str, limit: int = PAGE_SIZE
) -> Section:
    tenant, order, counted = context.tenant, view.query.sort, tuple(view.filters.values())
    page = await worklists.read_page(tenant, queue, view.wanted, order, cursor, limit, counted)
    if cursor and not page.rows:  # the last page has been worked off
        return await _section(context, view, queue, "", limit)
    rows = await _described(context, page.rows, view.filters["new"])
    return Section(rows, page.cursor, dict(zip(view.filters, page.counts, strict=True)))


async def _list_page(
    context: RequestContext, template: str, view: ListView, **values: Any
) -> Response:
    sections = [one for one in values.values() if isinstance(one, Section)]
    page = context.page(
        template,
        view=view,
        counts={show: sum(one.counts[show] for one in sections) for show in view.filters},
        most_counted=MOST_COUNTED,
        models=model_options(context),
        tasks=await _task_options(context, view),
        **values,
    )
    return remember_list(context, page)


async def _task_options(context: RequestContext, view: ListView) -> list[tuple[str, str]]:
    is_manual, models = recipients_of(context.tenant).is_manual, view.wanted.specifications
    names = {view.query.task: view.query.task} if view.query.task else {}
    for id, spec, task in await worklists.tasks_in_use(context.tenant):
        if is_manual(spec, task) and (models is None or id in models):
            names[task.id] = title_of(task)
    return [("", gettext("Any")), *sorted(names.items(), key=lambda one: one[1].casefold())]


async def _view(context: RequestContext) -> ListView:
    return await view_at(context, address_of(context.request))


@routes.get("/")
async def start_page(context: Staff) -> Response:
    return context.redirect("/work")


@routes.get("/work")
async def my_work(context: Staff, mine: str = "", theirs: str = "", after: str = "") -> Response:
    tenant, person, view = context.tenant, context.person, await _view(context)
    covered = await absences.covered_by(tenant, person)
    offers = await worklists.offered_to(tenant, person)
    led = await allowed_specifications(tenant, person, Right.LEAD)
    queue = Queue() if led == () else await worklists.unassigned(tenant)
    waiting = await worklists.read_page(tenant, queue, QueueFilter(specifications=led), limit=1)
    return await _list_page(
        context,
        "work.html",
        view,
        held=await _section(context, view, worklists.held_by(person), mine, _PERSONAL_PAGE),
        left=await _section(context, view, worklists.held_by(*covered), theirs, _PERSONAL_PAGE),
        offered=await _section(context, view, offers, after, _PERSONAL_PAGE),
        covered=covered,
        absence=(await absences.away(tenant)).get(person.id),
        still_out=await checkouts.still_out(tenant, person),
        has_kept_work=person.administrator and await checkouts.has_kept_work(tenant),
        drafts=await drafts.orphaned(tenant, person, _PERSONAL_PAGE),
        piles=await piles.listed(tenant, person),
        queue_waits=bool(waiting.rows),
        has_models=bool(tenant.specifications),
    )


@routes.post("/work/seen")
async def mark_seen(context: Staff) -> Response:
    until = text_of(await context.posted(), "until")
    if until.isdecimal():
        await worklists.mark_seen(context.tenant, context.person, int(until[:15]))
    return context.redirect(list_address(context))


@routes.get("/work/unassigned")
async def unassigned(context: Lead, after: str = "") -> Response:
    view, queue = await _view(context), await worklists.unassigned(context.tenant)
    items = await _section(context, view, queue, after)
    return await _list_page(context, "unassigned.html", view, items=items)


@routes.post("/work/unassigned")
async def redistribute(context: Administrator) -> Response:
    count = await worklists.redistribute(context.tenant)
    more = " There may be more: do it again." * (count >= worklists.REDISTRIBUTED_AT_ONCE)
    return context.redirect("/work/unassigned", f"Work items newly offered: {count}.{more}")


@routes.get("/work/all")
async def all_work(context: Lead, after: str = "") -> Response:
    view = await _view(context)
    who = view.query.who
    queue = Queue(holders=(f"person:{who}",)) if who else Queue(everything=True)
    items = await _section(context, view, queue, after)
    return await _list_page(context, "all_work.html", view, items=items)
