"""What the operator sends and sees, in the API and on the dashboard alike."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field

from marina.store.jobs import Stage

Item = TypeVar("Item")


def _moment(value: object) -> object:
    if isinstance(value, int):
        return datetime.fromtimestamp(value / 1000, UTC) if value else None
    return value


def _no_truth_value(value: object) -> object:
    """Text may stand for a number, as in a form, but `false` must not become a quota of 0."""
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _whole_size(value: object) -> object:
    """Pydantic would read `1,5 GB` as one byte."""
    if isinstance(value, str) and not re.fullmatch(r" *[0-9]{1,19} *[A-Za-z]* *", value):
        raise ValueError("write a whole number of bytes, or one with a unit, as 50 GiB")
    return _no_truth_value(value)


Moment = Annotated[datetime | None, BeforeValidator(_moment)]
Count = Annotated[int, Field(ge=0, le=10**12), BeforeValidator(_no_truth_value)]
Days = Annotated[int, Field(ge=1, le=36_500), BeforeValidator(_no_truth_value)]
Bytes = Annotated[
    ByteSize, Field(ge=0, le=2**60), BeforeValidator(_whole_size), AfterValidator(int)
]
Id = Annotated[int, Field(ge=1, le=2**62)]
Line = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid")


class QuotaChanges(RequestBody):
    """One that is left out stays as it is. `null` puts it back to its default."""

    open_cases: Count | None = None
    open_cases_per_specification: Count | None = None
    specifications: Count | None = None
    requests_per_second: Count | None = None
    storage_bytes: Bytes | None = Field(default=None, description='Or with a unit, as "50 GiB".')


class SettingChanges(RequestBody):
    """One that is left out stays as it is."""

    quotas: QuotaChanges = QuotaChanges()
    engines: list[Id] = Field(
        default=[], max_length=1000, description="Its own engines; none to share."
    )
    keep_finished_days: Days | None = Field(
        default=None, description="`null` keeps finished cases for ever."
    )
    title: Line = ""
    colour: str = Field(default="", pattern=r"^(#[0-9a-fA-F]{6})?$")
    codelets: list[Line] = Field(default=[], max_length=1000)
    pools: list[Line] = Field(default=[], max_length=1000)
    run_automated_tasks: bool = False


class TenantRequest(SettingChanges):
    name: Line


class Rotation(RequestBody):
    secrets: list[Literal["api_key", "yawl_password"]] = Field(
        default=["api_key", "yawl_password"], min_length=1
    )
    grace_seconds: int = Field(
        default=0, ge=0, le=90 * 86_400, description="For how long the old API keys go on working."
    )


class EngineRequest(RequestBody):
    node: Line = Field(default="", description="Left empty, the controller chooses.")


class Record(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(default=None, description="Pass this as `after` for the next page.")

    @classmethod
    def of(cls, found: Sequence[Item], limit: int, key: Callable[[Item], object]) -> Self:
        """`found` holds one more than `limit` if there is a next page."""
        more = len(found) > limit
        return cls(items=list(found[:limit]), next=str(key(found[limit - 1])) if more else None)


class Quotas(Record):
    open_cases: int
    open_cases_per_specification: int
    specifications: int
    requests_per_second: int
    storage_bytes: int


class Usage(Record):
    open_cases: int
    launched_cases: int
    specifications: int
    requests: int
    storage_bytes: int


class Tenant(Record):
    id: int
    name: str
    state: Literal["active", "held", "suspended", "importing"]
    created_at: Moment
    yawl_url: str
    portal_url: str
    quotas: Quotas
    engines: list[int]
    keep_finished_days: int | None
    title: str
    colour: str
    codelets: list[str]
    pools: list[str]
    run_automated_tasks: bool
    usage: Usage


class Credentials(Record):
    """Shown this once. The password is that of the YAWL user `admin`."""

    name: str
    yawl_url: str
    portal_url: str
    api_key: str | None = None
    yawl_password: str | None = None


class DailyUsage(Record):
    day: date
    requests: int


class Member(Record):
    id: int
    node: str
    state: Literal["starting", "serving", "draining", "disabled", "silent"]
    pid: int
    address: str
    requests: int


class Engine(Member):
    epoch: int
    open_cases: int
    pinned_tenants: list[str]


class Node(Record):
    name: str
    state: str = Field(description="`serving`, `lost` or `stopped`.")
    address: str
    roles: list[str]
    cores: int
    engines: list[int]
    routers: list[int]


class TenantShare(Record):
    name: str
    open_cases: int


class Specification(Record):
    id: int
    identifier: str
    uri: str
    version: str
    name: str
    uploaded_at: Moment
    unloaded_at: Moment
    open_cases: int
    launched: int


class Case(Record):
    number: int
    state: str
    engine_id: int
    local_id: int
    started_at: Moment
    ended_at: Moment


class Incident(Record):
    tenant: str
    tenant_id: int
    number: int
    serial: int
    at: Moment
    task: str
    message: str


class FailingDelivery(Record):
    tenant: str
    kind: str
    name: str
    url: str
    error: str
    since: Moment
    waiting_cases: int


class AuditEntry(Record):
    id: int
    at: Moment
    actor: str
    action: str
    subject: str
    details: dict[str, Any]


class JobProgress(Record):
    name: str
    stage: Stage
    done: int
    total: int


class Imported(Record):
    tenant: Tenant
    rows: dict[str, int]
    notes: list[str]
