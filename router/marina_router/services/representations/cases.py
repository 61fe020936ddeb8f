"""Shows cases, work items and incidents."""

from dataclasses import dataclass

from msgspec.structs import asdict

from marina.core import items, views
from marina.core.caching import cached_async
from marina.core.deadlines import is_overdue
from marina.core.model import Specification
from marina.core.times import as_datetime, as_datetime_or_none
from marina.runtime.background import now_ms
from marina.schemas.cases import Case, CaseSummary, RunningNet
from marina.schemas.incidents import Incident
from marina.schemas.items import Item, ItemSummary, MessageAddress
from marina.schemas.specifications import SpecificationName
from marina.store.search import CaseRow, IncidentRow, ItemRow
from marina_router.routing.router import Tenant
from marina_router.services import specifications
from marina_router.services.data import Json, Variables, as_json

STATUS_NAMES: dict[str, str] = {one: one.name.lower() for one in items.Status}


@cached_async
async def name_of(tenant: Tenant, specification_id: int) -> SpecificationName:
    record = await specifications.record_of(tenant, specification_id)
    return SpecificationName(record.key, record.uri, record.version)


def _summary(
    number: int, name: SpecificationName, case: CaseRow | views.CaseView, at: int = 0
) -> CaseSummary:
    started, ended = as_datetime(case.started_at), as_datetime_or_none(case.ended_at)
    due = as_datetime_or_none(case.due_at), not ended and is_overdue(case.due_at, at or now_ms())
    return CaseSummary(str(number), name, case.state, case.reference, started, ended, *due)


async def case_summary(tenant: Tenant, row: CaseRow) -> CaseSummary:
    return _summary(row.number, await name_of(tenant, row.specification_id), row)


def item_summary(
    number: int, name: SpecificationName, item: ItemRow | items.Item, at: int = 0
) -> ItemSummary:
    """Shows an item as it is now or, for an event, as it was `at` that time."""
    timer = item.timer_expiry if isinstance(item, items.Item) else 0
    return ItemSummary(
        id=f"{number}{item.path}:{item.task}",
        case=str(number),
        specification=name,
        net=item.net,
        task=item.task,
        status=STATUS_NAMES[item.status],
        # A lease's token is for its worker alone.
        holder="lease" if item.holder.startswith("lease:") else item.holder or None,
        enabled_at=as_datetime(item.enabled_at),
        due_at=as_datetime_or_none(item.due_at or timer),
        overdue=is_overdue(item.due_at, at or now_ms()),
    )


def show_incident(number: int, incident: IncidentRow | views.Incident) -> Incident:
    return Incident(
        id=f"{number}:{incident.serial}",
        case=str(number),
        at=as_datetime(incident.at),
        message=incident.message,
        task=incident.task or None,
        item=f"{number}{incident.item}" if incident.item else None,
    )


@dataclass(slots=True)
class CaseDataRenderer:
    """Shows the cases and work items of one specification, with their data as JSON."""

    tenant: Tenant
    model: Specification
    name: SpecificationName

    @classmethod
    async def of(cls, tenant: Tenant, specification_id: int) -> "CaseDataRenderer":
        model = await tenant.model(specification_id)
        return cls(tenant, model, await name_of(tenant, specification_id))

    async def data(self, variables: Variables, document: str) -> Json:
        return await as_json(self.tenant, self.model, variables, document)

    async def item_data(self, item: items.Item, document: str, output: bool = False) -> Json:
        declared = self.model.parameters_of(self.model.task(item.net, item.task))
        return await self.data(
            declared.outputs if output else declared.outputs | declared.inputs, document
        )

    async def item(self, number: int, item: items.Item, at: int = 0) -> Item:
        return Item(
            **asdict(item_summary(number, self.name, item, at)),
            started_at=as_datetime_or_none(item.started_at),
            started_by=item.started_by or None,
            held_until=as_datetime_or_none(item.held_until),
            timer_ends_at=as_datetime_or_none(item.timer_expiry),
            failures=item.failures,
            blocked=item.blocked,
            awaits=MessageAddress(*item.awaits) if item.awaits and item.is_waiting else None,
            data=await self.item_data(item, item.data) if item.data else None,
        )

    async def case(self, number: int, case: views.CaseView, at: int = 0) -> Case:
        root = self.model.root
        return Case(
            **asdict(_summary(number, self.name, case, at)),
            data=await self.data(root.variables, case.data),
            output=None if case.output is None else await self.data(root.outputs, case.output),
            items=[await self.item(number, item, at) for item in case.items],
            incidents=[show_incident(number, incident) for incident in case.incidents],
            nets=[RunningNet(f"{number}{n.path}", n.net, n.tokens, [*n.busy]) for n in case.nets],
        )
