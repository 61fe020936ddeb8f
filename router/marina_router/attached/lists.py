"""Lists from a tenant's attached engines: fan out, filter to the tenant, and translate."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from marina.core.documents import Element
from marina.core.items import SERVICE, UNFINISHED, Status
from marina.core.model import Specification
from marina.store import attached_cases
from marina.store.attached_cases import LIVE, OPEN, AttachedCase
from marina.store.attached_engines import AttachedEngine
from marina.store.destinations import Destination
from marina.store.search import ItemRow
from marina_router.attached import client, ids
from marina_router.routing.memory import reply_hold
from marina_router.routing.router import Tenant
from marina_router.services.destinations import recipients_of
from marina_router.services.specifications import record_of
from marina_router.yawl_import.connection import EngineFailure

# By action: where its reply has the entries, and where an entry has its case's id.
_ENTRIES = {
    "getLiveItems": ("workItem", "caseid"),
    "getAllRunningCases": ("*/specificationID/caseID", "."),
    "getCaseInstanceSummary": ("*/caseInstance", "caseid"),
}
_ENTRIES_PER_TURN = 200


@dataclass(frozen=True, slots=True)
class Entry:
    case: AttachedCase
    element: Element  # with the tenant's ids


async def listed(tenant: Tenant, action: str, specification_id: int = 0) -> list[Entry]:
    """Ask each engine on which the tenant has such cases. It fails if one of them does."""
    engines = (await client.engines_of(tenant)).values()
    asked = (_listed_on(tenant, engine, action, specification_id) for engine in engines)
    return [entry for share in await asyncio.gather(*asked) for entry in share]


async def _listed_on(
    tenant: Tenant, engine: AttachedEngine, action: str, specification_id: int
) -> list[Entry]:
    async def open_cases() -> dict[str, AttachedCase]:
        found = await tenant.router.read(attached_cases.cases_at, engine.id, OPEN, tenant.id)
        return {
            id: one for id, one in found.items() if specification_id in (0, one.specification_id)
        }

    if not await open_cases():
        return []
    async with tenant.traffic.attached_lists:
        try:
            reply = await client.ask(tenant.router, engine, "ib", action)
        except EngineFailure as failure:
            raise client.unavailable(engine, failure) from None
        await reply_hold(tenant.traffic.shares).take(len(reply))
        tree = await client.parsed(reply)
    mine = await open_cases()  # again, to leave out those that Marina's engines have taken over
    entries_at, id_at = _ENTRIES[action]
    entries = []
    for position, element in enumerate(tree.iterfind(entries_at), 1):
        if case := mine.get(ids.root_id(element.findtext(id_at, ""))):
            ids.to_global(element, case, await record_of(tenant, case.specification_id))
            entries.append(Entry(case, element))
        if not position % _ENTRIES_PER_TURN:
            await asyncio.sleep(0)
    return entries


async def moved_numbers(tenant: Tenant, entries: list[Entry]) -> set[int]:
    """The numbers of those listed cases that have begun to move, or have ended, since."""
    numbers = {entry.case.number for entry in entries}
    for engine_id in {entry.case.engine_id for entry in entries}:
        still = await tenant.router.read(attached_cases.cases_at, engine_id, LIVE, tenant.id)
        numbers -= {case.number for case in still.values()}
    return numbers


def service_for(tenant: Tenant, model: Specification, item: Element) -> Destination | None:
    """The registered service that an item's task names, or else the default worklist."""
    recipients, task = recipients_of(tenant), model.find_task(item.findtext("taskid", ""))
    gateway = model.gateways.get(task.decomposition) if task else None
    return recipients.services.get(gateway.service if gateway else "", recipients.default_worklist)


async def index_items(tenant: Tenant) -> None:
    """Bring the index of work items up to date, for a search that is about to read it."""
    rows: dict[int, list[ItemRow]] = defaultdict(list)
    serials: dict[int, int] = defaultdict(int)
    for entry in sorted(await listed(tenant, "getLiveItems"), key=_age):
        case, text = entry.case, entry.element.findtext
        model, status = await tenant.model(case.specification_id), text("status", "")
        if status in UNFINISHED and (task := model.find_task(text("taskid", ""))):
            net = next(one.id for one in model.nets.values() if one.tasks.get(task.id) is task)
            serials[case.number] += 1
            path = text("caseid", "").removeprefix(str(case.number))
            holder = SERVICE if status == Status.EXECUTING else ""
            place = (case.number, serials[case.number], case.specification_id, path, net, task.id)
            rows[case.engine_id].append(ItemRow(*place, status, holder, False, _age(entry)[0], 0))
    for engine_id in await client.engines_of(tenant):
        write = tenant.router.database.write
        await write(attached_cases.replace_items, tenant.id, engine_id, rows[engine_id])


def _age(entry: Entry) -> tuple[int, str, str]:
    text = entry.element.findtext
    return int(text("enablementTimeMs") or 0), text("caseid", ""), text("taskid", "")
