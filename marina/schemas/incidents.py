"""Incidents: what keeps cases from going on."""

from datetime import datetime
from typing import Annotated

from msgspec import field

from marina.schemas.fields import CaseId, Record, Request, doc
from marina.schemas.operations import NOTHING, Mode, Resource, operation, paged
from marina.schemas.scopes import READ


class Incident(Record, frozen=True):
    id: str
    case: str
    at: datetime
    message: str
    task: str | None
    item: str | None


class IncidentSearch(Request, frozen=True):
    case: CaseId = ""


class OfIncident(Request, frozen=True):
    incident: Annotated[str, doc("The incident's id.", "7:3")] = field(name="incident_id")


class Incidents(Resource[Mode], per_model=True):
    list = paged(
        "GET /incidents",
        IncidentSearch,
        Incident,
        "Lists them, the oldest case's first.",
        scope=READ,
    )
    retry = operation(
        "POST /incidents/{incident_id}/retry",
        OfIncident,
        NOTHING,
        "Does again what failed. A failed work item is free again, with its failures forgotten.",
    )
