"""Incidents, failing deliveries, the fleet's events and the audit log."""

from typing import Annotated

from marina.schemas.fields import Data, Limit, NoArguments, Record, Request, doc, matching
from marina.schemas.management.fields import ById, Moment, Page, Words
from marina.schemas.operations import Mode, Resource, listed, paged


class Incident(Record, frozen=True):
    tenant: str
    tenant_id: int
    number: int
    serial: int
    at: Moment
    task: str
    message: str


class FailingDelivery(Record, frozen=True):
    tenant: str
    kind: str
    name: str
    url: str
    error: str
    since: Moment
    waiting_cases: int


class FleetEvent(Record, frozen=True):
    id: int
    at: Moment
    subject: Annotated[str, doc("Such as `engine/3`, `router/1` or `node/a`.")]
    kind: Annotated[
        str,
        doc(
            "`started`, `reloaded`, `moved`, `returned`, `stopped` or `removed`;"
            " or a failure: `crashed`, `frozen`, `unreachable` or `lost`."
        ),
    ]
    message: str


class AuditEntry(Record, frozen=True):
    id: int
    at: Moment
    actor: str
    action: str
    subject: str
    details: Data


INCIDENT_CURSOR = r"([0-9]{1,18}\.[0-9]{1,18}\.-?[0-9]{1,18})?"
_AfterIncident = Annotated[str, matching(INCIDENT_CURSOR, "be the next_cursor of a page")]


class ByIncident(Request, frozen=True):
    after: _AfterIncident = ""
    limit: Limit = 100
    cursor: _AfterIncident = ""


class IncidentSearch(Request, frozen=True):
    tenant: Words = ""


class AuditSearch(Request, frozen=True):
    subject: Annotated[Words, doc("Such as `tenant/ede` or `engine/3`.")] = ""


class EventSearch(Request, frozen=True):
    subject: Annotated[Words, doc("Such as `engine/3` or `node/a`.")] = ""


class Monitoring(Resource[Mode]):
    incidents = paged(
        "GET /incidents", IncidentSearch, Incident, "Lists open incidents.", Page, ByIncident
    )
    deliveries = listed(
        "GET /deliveries", NoArguments, FailingDelivery, "Lists failing destinations.", page=Page
    )
    events = paged(
        "GET /events",
        EventSearch,
        FleetEvent,
        "Lists what has happened to nodes, engines and routers, the newest first.",
        Page,
        ById,
    )
    audit = paged(
        "GET /audit",
        AuditSearch,
        AuditEntry,
        "Lists what operators have done, the newest first.",
        Page,
        ById,
    )
