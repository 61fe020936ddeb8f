"""A tenant's audit log: who has logged in, changed, exported and seen what."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from marina.schemas.fields import CaseId, Record, Request, Text, Time, doc, one_of
from marina.schemas.operations import Mode, Resource, paged, stream

AuditKind = Literal["change", "correction", "export", "login", "look", "refusal"]
JSON_LINES = "application/jsonl"
_Filter = Annotated[Text, Meta(max_length=200)]


class AuditEntry(Record, frozen=True):
    id: str
    at: datetime
    kind: Annotated[str, one_of(AuditKind)]
    action: Annotated[str, doc("What was done.", "key.create")]
    outcome: Annotated[str, one_of(Literal["done", "refused", "unknown"])]
    actor: Annotated[str, doc("A user name, an API key or an account of YAWL's interfaces.")]
    via: Annotated[str, one_of(Literal["api", "portal", "yawl", "management", "marina"])]
    address: Annotated[str, doc("Where the request came from.")]
    subject: Annotated[str, doc("What it was done to, unless that is a whole case.", "key/3")]
    case: str | None
    details: dict[str, Any]
    times: Annotated[int, doc("Looks, exports and refusals are counted for each hour.")]
    last_at: Annotated[datetime | None, doc("The last of several times.")]


class AuditFilters(Request, frozen=True):
    kind: AuditKind | None = None
    actor: Annotated[_Filter, doc("A part of the name, in either case.")] = ""
    action: Annotated[_Filter, doc("An action, or its part before the dot.", "key")] = ""
    subject: _Filter = ""
    case: CaseId = ""
    since: Time | None = None
    before: Time | None = None


class AuditLog(Resource[Mode]):
    list = paged("GET /audit", AuditFilters, AuditEntry, "Lists entries, the newest first.")
    export = stream(
        "GET /audit/export", AuditFilters, JSON_LINES, "Gives the same entries, one on each line."
    )
