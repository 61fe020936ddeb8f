"""What the JSON API takes and gives. In data, a number with a fraction is a `Decimal`."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from marina.client.errors import MarinaError, Problem

Entry = TypeVar("Entry")
Data = dict[str, Any]
# A dict or a dataclass, with a member for each variable. It may hold Decimals and dates.
Values = object


class Record(Struct, frozen=True):
    pass


class Page(Record, Generic[Entry], frozen=True):
    items: list[Entry]
    next_cursor: str | None = None


class SpecificationName(Record, frozen=True):
    id: str
    uri: str
    version: str


class SpecificationSummary(SpecificationName, frozen=True):
    name: str
    documentation: str
    uploaded_at: datetime
    open_cases: int


class Task(Record, frozen=True):
    id: str
    net: str
    name: str
    documentation: str
    kind: str  # manual, automated, composite or empty
    multiple_instance: bool


class Specification(SpecificationSummary, frozen=True):
    nets: list[str]
    tasks: list[Task]
    warnings: list[str]
    verdict: str | None = None  # on its soundness, in the reply to an upload
    verdict_summary: str | None = None


class Schemas(Record, frozen=True):
    input: Data
    output: Data


class ItemSummary(Record, frozen=True):
    id: str
    case: str
    specification: SpecificationName
    net: str
    task: str
    status: str
    holder: str | None
    enabled_at: datetime


class Item(ItemSummary, frozen=True):
    started_at: datetime | None
    started_by: str | None
    held_until: datetime | None
    due_at: datetime | None
    failures: int
    blocked: bool
    data: Data | None


class Lease(Record, frozen=True):
    id: str
    expires_at: datetime
    item: Item


class Polled(Record, frozen=True):
    items: list[Lease]
    warnings: list[str] = []


class Incident(Record, frozen=True):
    id: str
    case: str
    at: datetime
    message: str
    task: str | None
    item: str | None


class CaseSummary(Record, frozen=True):
    id: str
    specification: SpecificationName
    state: str
    reference: str
    started_at: datetime
    ended_at: datetime | None


class RunningNet(Record, frozen=True):
    id: str
    net: str
    tokens: dict[str, int]
    busy: list[str]


class Case(CaseSummary, frozen=True):
    data: Data
    output: Data | None
    items: list[Item]
    incidents: list[Incident]
    nets: list[RunningNet]


class RelatedCase(Record, frozen=True):
    relation: str
    item: str
    case: CaseSummary


class NewCase(Record, frozen=True):
    data: Values = {}
    reference: str = ""
    start_at: datetime | None = None


class Event(Record, frozen=True, omit_defaults=True):
    type: str
    case: str
    specification: SpecificationName
    sequence: int
    at: datetime
    actor: str
    item: Item | None = None
    old_status: str | None = None
    data: Data | None = None
    output: Data | None = None
    note: str | None = None
    incident: Incident | None = None
    instance: str | None = None
    net: str | None = None
    tasks: list[str] | None = None
    start_at: datetime | None = None
    person: str | None = None
    previous: Data | None = None


class Result(Record, frozen=True, omit_defaults=True):
    """Of one entry in a batch. `id` is that of the case that it has launched."""

    ok: bool
    id: str | None = None
    problem: Problem | None = None

    @property
    def error(self) -> MarinaError | None:
        return self.problem.error() if self.problem else None


class Results(Record, frozen=True):
    results: list[Result]


class Failing(Record, frozen=True):
    since: datetime
    error: str


class Webhook(Record, frozen=True, kw_only=True):
    id: str
    url: str
    events: list[str]
    description: str
    created_at: datetime
    failing: Failing | None = None
    disabled_at: datetime | None = None
    dropped_cases: int = 0


class NewWebhook(Webhook, frozen=True, kw_only=True):
    secret: str


class ApiKey(Record, frozen=True):
    id: str
    name: str
    hint: str
    read_only: bool
    created_at: datetime
    expires_at: datetime | None


class NewApiKey(ApiKey, frozen=True):
    key: str


class Caller(Record, frozen=True):
    tenant: str
    key: ApiKey


class Person(Record, frozen=True):
    login: str
    name: str
    email: str
    has_password: bool
    administrator: bool
    launches: bool
    roles: list[str]
    positions: list[str]
    capabilities: list[str]
    groups: list[str]


class NewPerson(Record, frozen=True, omit_defaults=True):
    """What is left out stays as it is."""

    login: str
    name: str | None = None
    email: str | None = None
    password: str = ""
    administrator: bool | None = None
    launches: bool | None = None
    roles: list[str] | None = None
    positions: list[str] | None = None
    capabilities: list[str] | None = None
    groups: list[str] | None = None


class Change(Record, frozen=True):
    subject: str
    field: str
    before: str
    after: str


class Addition(Record, frozen=True):
    subject: str
    values: dict[str, str]


class Imported(Record, frozen=True):
    added: int
    updated: int
    without_password: int
    ignored_columns: list[str] = []
    changes: list[Change] = []
    new: list[Addition] = []
    passwords_kept: int = 0
    fingerprint: str = ""
