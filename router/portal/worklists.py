"""Lists of work: a person's own, the administrator's queue, and all of it."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from router.operations import checkouts, piles, worklists
from router.operations.search import Page, find_items
from router.portal.models import model_filter, model_options
from router.portal.visits import Administrator, Staff, Visit
from store.drafts import left_drafts
from store.search import CaseRow, ItemFilter, ItemRow
from store.worklist import case_rows
from workflow.model import Specification, Task

routes = APIRouter()
_PERSONAL_PAGE = 25


@dataclass
class Listed:
    row: ItemRow
    spec: Specification
    task: Task
    case: CaseRow


async def described(visit: Visit, page: Page[ItemRow]) -> Page[Listed]:
    router, tenant = visit.router, visit.tenant
    numbers = {row.number for row in page.rows}
    cases = await router.read(case_rows, tenant.id, numbers) if numbers else {}
    listed = []
    for row in page.rows:
        if row.number in cases:
            spec = await router.model(tenant, row.specification_id)
            listed.append(Listed(row, spec, spec.task(row.net, row.task), cases[row.number]))
    return Page(listed, page.cursor)


@routes.get("/")
async def start_page(visit: Staff) -> Response:
    return visit.redirect("/work")


@routes.get("/work")
async def my_work(visit: Staff, mine: str = "", after: str = "") -> Response:
    router, tenant, person = visit.router, visit.tenant, visit.person
    held = await worklists.held_by(router, tenant, person, mine, _PERSONAL_PAGE)
    offered = await worklists.offered_to(router, tenant, person, after, _PERSONAL_PAGE)
    queue = person.administrator and await worklists.unassigned(router, tenant, limit=1)
    return visit.page(
        "work.html",
        still_out=await checkouts.still_out(router, tenant, person),
        held=await described(visit, held),
        offered=await described(visit, offered),
        drafts=await router.read(left_drafts, tenant.id, person.holder, _PERSONAL_PAGE),
        piles=await piles.listed(router, tenant, person),
        queue_waits=bool(queue and queue.rows),
        has_models=bool(tenant.specifications),
    )


@routes.get("/work/unassigned")
async def unassigned(visit: Administrator, after: str = "") -> Response:
    page = await worklists.unassigned(visit.router, visit.tenant, after)
    return visit.page("unassigned.html", items=await described(visit, page))


@routes.post("/work/unassigned")
async def redistribute(visit: Administrator) -> Response:
    count = await worklists.redistribute(visit.router, visit.tenant)
    more = " There may be more: do it again." * (count >= worklists.REDISTRIBUTED_AT_ONCE)
    return visit.redirect("/work/unassigned", f"Work items newly offered: {count}.{more}")


@routes.get("/work/all")
async def all_work(
    visit: Administrator, model: str = "", who: str = "", after: str = ""
) -> Response:
    holder = who and f"person:{who}"
    wanted = ItemFilter(specifications=await model_filter(visit, model), holder=holder)
    page = await described(visit, await find_items(visit.router, visit.tenant, wanted, after))
    models = model_options(visit)
    return visit.page("all_work.html", items=page, models=models, model=model, who=who)
