"""Lists of work: a person's own, the administrator's queue, and all of it."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from marina.core.model import Specification, Task
from marina_router.portal.models import model_filter, model_options
from marina_router.portal.request_context import Administrator, RequestContext, Staff
from marina_router.services import drafts, piles, worklists
from marina_router.services.offline import checkouts
from marina_router.services.records import CaseRow, ItemFilter, ItemRow
from marina_router.services.search import Page, find_items

routes = APIRouter()
_PERSONAL_PAGE = 25


@dataclass
class Listed:
    row: ItemRow
    spec: Specification
    task: Task
    case: CaseRow


async def described(context: RequestContext, page: Page[ItemRow]) -> Page[Listed]:
    tenant = context.tenant
    cases = await worklists.cases_of(tenant, page.rows)
    listed = []
    for row in page.rows:
        if row.number in cases:
            spec = await tenant.model(row.specification_id)
            listed.append(Listed(row, spec, spec.task(row.net, row.task), cases[row.number]))
    return Page(listed, page.cursor)


@routes.get("/")
async def start_page(context: Staff) -> Response:
    return context.redirect("/work")


@routes.get("/work")
async def my_work(context: Staff, mine: str = "", after: str = "") -> Response:
    tenant, person = context.tenant, context.person
    held = await worklists.held_by(tenant, person, mine, _PERSONAL_PAGE)
    offered = await worklists.offered_to(tenant, person, after, _PERSONAL_PAGE)
    queue = person.administrator and await worklists.unassigned(tenant, limit=1)
    return context.page(
        "work.html",
        still_out=await checkouts.still_out(tenant, person),
        held=await described(context, held),
        offered=await described(context, offered),
        drafts=await drafts.orphaned(tenant, person, _PERSONAL_PAGE),
        piles=await piles.listed(tenant, person),
        queue_waits=bool(queue and queue.rows),
        has_models=bool(tenant.specifications),
    )


@routes.get("/work/unassigned")
async def unassigned(context: Administrator, after: str = "") -> Response:
    page = await worklists.unassigned(context.tenant, after)
    return context.page("unassigned.html", items=await described(context, page))


@routes.post("/work/unassigned")
async def redistribute(context: Administrator) -> Response:
    count = await worklists.redistribute(context.tenant)
    more = " There may be more: do it again." * (count >= worklists.REDISTRIBUTED_AT_ONCE)
    return context.redirect("/work/unassigned", f"Work items newly offered: {count}.{more}")


@routes.get("/work/all")
async def all_work(
    context: Administrator, model: str = "", who: str = "", overdue: str = "", after: str = ""
) -> Response:
    holder = who and f"person:{who}"
    wanted = ItemFilter(
        specifications=await model_filter(context, model),
        holder=holder,
        overdue=bool(overdue) or None,
    )
    page = await described(context, await find_items(context.tenant, wanted, after))
    models = model_options(context)
    return context.page(
        "all_work.html", items=page, models=models, model=model, who=who, overdue=overdue
    )
