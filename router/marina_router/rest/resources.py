"""Cases, work items and incidents as the JSON API shows them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, cast

from pydantic import Field
from typing_extensions import TypedDict

from marina.core import items, views
from marina.core.caching import cached_async
from marina.core.model import Specification
from marina.store.search import CaseRow, IncidentRow, ItemRow
from marina.web.json_encoding import moment, moment_or_none
from marina_router.routing.router import Tenant
from marina_router.services import specifications
from marina_router.services.data import Json, Variables, as_json

State = Literal[
    "scheduled", "running", "suspended", "deadlocked", "damaged", "completed", "cancelled"
]
Status = Literal[
    "enabled",
    "fired",
    "executing",
    "parent",
    "suspended",
    "complete",
    "forced_complete",
    "failed",
    "cancelled",
    "cancelled_by_case",
    "withdrawn",
    "discarded",
]
STATUS_NAMES: dict[str, Status] = {one: cast(Status, one.name.lower()) for one in items.Status}
NextCursor = Annotated[str | None, Field(description="Null on the last page.")]


class SpecificationName(TypedDict):
    id: str
    uri: str
    version: str


class ItemSummary(TypedDict):
    id: str
    case: str
    specification: SpecificationName
    net: str
    task: str
    status: Status
    holder: Annotated[str | None, Field(examples=["service", "lease", "person:4"])]
    enabled_at: datetime


class Item(ItemSummary):
    started_at: datetime | None
    started_by: str | None
    held_until: datetime | None
    due_at: Annotated[datetime | None, Field(description="When the task's timer ends.")]
    failures: int
    blocked: Annotated[bool, Field(description="It waits for a retry or a timer.")]
    data: Annotated[dict[str, Any] | None, Field(description="Its input.")]


class Incident(TypedDict):
    id: str
    case: str
    at: datetime
    message: str
    task: str | None
    item: str | None


class CaseSummary(TypedDict):
    id: str
    specification: SpecificationName
    state: State
    reference: str
    started_at: datetime
    ended_at: datetime | None


class RunningNet(TypedDict):
    id: Annotated[str, Field(examples=["7", "7.1"])]
    net: str
    tokens: dict[str, int]
    busy: list[str]


class Case(CaseSummary):
    data: dict[str, Any]
    output: Annotated[dict[str, Any] | None, Field(description="Once it has completed.")]
    items: list[Item]
    incidents: list[Incident]
    nets: list[RunningNet]


@cached_async
async def name_of(tenant: Tenant, specification_id: int) -> SpecificationName:
    record = await specifications.record_of(tenant, specification_id)
    return {"id": record.key, "uri": record.uri, "version": record.version}


def case_summary(
    number: int, name: SpecificationName, case: CaseRow | views.CaseView
) -> CaseSummary:
    return {
        "id": str(number),
        "specification": name,
        "state": cast(State, case.state),
        "reference": case.reference,
        "started_at": moment(case.started_at),
        "ended_at": moment_or_none(case.ended_at),
    }


def item_summary(number: int, name: SpecificationName, item: ItemRow | items.Item) -> ItemSummary:
    return {
        "id": f"{number}{item.path}:{item.task}",
        "case": str(number),
        "specification": name,
        "net": item.net,
        "task": item.task,
        "status": STATUS_NAMES[item.status],
        # A lease's token is for its worker alone.
        "holder": "lease" if item.holder.startswith("lease:") else item.holder or None,
        "enabled_at": moment(item.enabled_at),
    }


def show_incident(number: int, incident: IncidentRow | views.Incident) -> Incident:
    return {
        "id": f"{number}:{incident.serial}",
        "case": str(number),
        "at": moment(incident.at),
        "message": incident.message,
        "task": incident.task or None,
        "item": f"{number}{incident.item}" if incident.item else None,
    }


@dataclass(slots=True)
class CaseDataRenderer:
    """What it takes to show the data of one specification's cases."""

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

    async def item(self, number: int, item: items.Item) -> Item:
        return {
            **item_summary(number, self.name, item),
            "started_at": moment_or_none(item.started_at),
            "started_by": item.started_by or None,
            "held_until": moment_or_none(item.held_until),
            "due_at": moment_or_none(item.timer_expiry),
            "failures": item.failures,
            "blocked": item.blocked,
            "data": await self.item_data(item, item.data) if item.data else None,
        }

    async def case(self, number: int, case: views.CaseView) -> Case:
        root = self.model.root
        return {
            **case_summary(number, self.name, case),
            "data": await self.data(root.variables, case.data),
            "output": None if case.output is None else await self.data(root.outputs, case.output),
            "items": [await self.item(number, item) for item in case.items],
            "incidents": [show_incident(number, incident) for incident in case.incidents],
            "nets": [
                {"id": f"{number}{n.path}", "net": n.net, "tokens": n.tokens, "busy": list(n.busy)}
                for n in case.nets
            ],
        }
