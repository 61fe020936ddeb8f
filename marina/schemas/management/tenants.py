"""Tenants, with their settings, quotas, usage and archives."""

import re
from datetime import date
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType, field

from marina.schemas.fields import (
    DAY_SECONDS,
    Limit,
    NoArguments,
    Record,
    Request,
    Upload,
    doc,
    matching,
    one_of,
)
from marina.schemas.management.fields import ById, ByName, Id, Line, Moment, Page, Words
from marina.schemas.operations import Mode, Resource, listed, operation, paged, stream


class Quotas(Record, frozen=True):
    open_cases: int
    open_cases_per_specification: int
    specifications: int
    requests_per_second: int
    storage_bytes: int
    mails_per_hour: int


class Usage(Record, frozen=True):
    open_cases: int
    launched_cases: int
    specifications: int
    requests: int
    storage_bytes: int


class Tenant(Record, frozen=True):
    id: int
    name: str
    state: Annotated[str, one_of(Literal["active", "held", "suspended", "importing"])]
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
    keep_audit_days: int
    restored: Annotated[bool, doc("It is a copy that calls nobody until it is released.")]
    usage: Usage
    warnings: Annotated[list[str], doc("Of codelets and pools that no node has.")]


class Credentials(Record, frozen=True):
    """Shown this once. The password is that of the YAWL user `admin`."""

    name: str
    yawl_url: str
    portal_url: str
    api_key: str | None = None
    yawl_password: str | None = None


class DailyUsage(Record, frozen=True):
    day: date
    requests: int


class Specification(Record, frozen=True):
    id: int
    identifier: str
    uri: str
    version: str
    name: str
    uploaded_at: Moment
    unloaded_at: Moment
    open_cases: int
    launched: int


class Case(Record, frozen=True):
    number: int
    state: str
    engine_id: int
    local_id: int
    started_at: Moment
    ended_at: Moment


class JobProgress(Record, frozen=True):
    name: str
    stage: Annotated[str, one_of(Literal["loading", "placing", "removing"])]
    done: int
    total: int


class Imported(Record, frozen=True):
    tenant: Tenant
    rows: dict[str, int]
    notes: list[str]


def _bytes_of(size: str) -> int:
    if not (parts := re.fullmatch(r" *([0-9]{1,19}) *(?:([kmgtpe])(i?))?b? *", size.lower())):
        raise ValueError(size)
    power = "kmgtpe".index(parts[2]) + 1 if parts[2] else 0
    return int(int(parts[1]) * (1024 if parts[3] else 1000) ** power)


Count = Annotated[int, Meta(ge=0, le=10**12)]
Days = Annotated[int, Meta(ge=1, le=36_500)]
Bytes = Annotated[
    int,
    Meta(
        ge=0,
        le=2**60,
        extra_json_schema={"type": ["integer", "string"]},
        extra={
            "parse": _bytes_of,
            "rule": "be a whole number of bytes, or one with a unit, as 50 GiB",
        },
    ),
]
Lines = Annotated[list[Line], Meta(max_length=1000)]
_Quota = Count | UnsetType | None


class QuotaChanges(Request, frozen=True):
    """One that is left out stays as it is. `null` puts it back to its default."""

    open_cases: Annotated[_Quota, doc("The most open cases in all. It is enforced exactly.")] = (
        UNSET
    )
    open_cases_per_specification: Annotated[
        _Quota, doc("The most open cases of one specification, over all its versions.")
    ] = UNSET
    specifications: Annotated[
        _Quota, doc("The most loaded specifications. It is enforced exactly.")
    ] = UNSET
    requests_per_second: Annotated[
        _Quota, doc("Divided evenly among the serving routers, so it is approximate.")
    ] = UNSET
    storage_bytes: Annotated[
        Bytes | UnsetType | None,
        doc('The most that it may store. It may have a unit, as "50 GiB".'),
    ] = UNSET
    mails_per_hour: Annotated[
        _Quota, doc("The most recipients of its cases' mail in an hour. Mail to staff has as many.")
    ] = UNSET


class SettingChanges(Request, frozen=True):
    name: Line
    quotas: QuotaChanges | UnsetType = UNSET
    engines: (
        Annotated[
            list[Id],
            Meta(max_length=1000),
            doc("Pins it to these engines, and keeps tenants that are not pinned off them."),
        ]
        | UnsetType
    ) = UNSET
    keep_finished_days: Annotated[
        Days | UnsetType | None,
        doc("Days until an ended case is erased. `null` keeps it for ever."),
    ] = UNSET
    title: Annotated[Line | UnsetType, doc("The name that its portal shows.")] = UNSET
    colour: (
        Annotated[
            str,
            matching("(#[0-9a-fA-F]{6})?", "be like #1a2b3c"),
            doc("Its portal's colour, as `#rrggbb`."),
        ]
        | UnsetType
    ) = UNSET
    codelets: Annotated[
        Lines | UnsetType, doc("Installed codelets that it may use, beside those built in.")
    ] = UNSET
    pools: Annotated[Lines | UnsetType, doc("The pools of nodes on which it may run codelets.")] = (
        UNSET
    )
    run_automated_tasks: Annotated[
        bool | UnsetType, doc("Marina runs its automated tasks even if it has a `DefaultWorklist`.")
    ] = UNSET
    keep_audit_days: (
        Annotated[
            int, Meta(ge=30, le=36_500), doc("Days that its audit log keeps an entry: at least 30.")
        ]
        | UnsetType
    ) = UNSET


class OfTenant(Request, frozen=True):
    name: str


class TenantSearch(Request, frozen=True):
    containing: Words = ""


class Rotation(OfTenant, frozen=True):
    secrets: Annotated[list[Literal["api_key", "yawl_password"]], Meta(min_length=1)] = field(
        default_factory=lambda: ["api_key", "yawl_password"]
    )
    grace_seconds: Annotated[
        int, Meta(ge=0, le=90 * DAY_SECONDS), doc("How long the old API keys go on working.")
    ] = 0


class Removal(OfTenant, frozen=True):
    confirm: Annotated[str, doc("The tenant's name again.")] = ""


class UsageSearch(OfTenant, frozen=True):
    days: Limit = 30


class OfSpecification(OfTenant, frozen=True):
    specification: Id


_Passphrase = Annotated[str, doc("Of the archive's secrets, percent-encoded.")]


class Export(OfTenant, frozen=True):
    recipients: Annotated[
        str, doc("Public keys of age or SSH, between commas, in place of a passphrase.")
    ] = field(name="Marina-Recipients", default="")
    passphrase: _Passphrase = field(name="Marina-Passphrase", default="")


class Archive(Upload, frozen=True):
    name: Annotated[Words, doc("By default, the name that it had.")] = ""
    passphrase: _Passphrase = field(name="Marina-Passphrase", default="")
    identity: Annotated[str, doc("A recipient's private key.")] = field(
        name="Marina-Identity", default=""
    )
    archive_key: Annotated[
        str, doc("The decrypted key from its header, so that no private key need be sent.")
    ] = field(name="Marina-Archive-Key", default="")
    live: Annotated[bool, doc("A real move. Otherwise it is held until it is released.")] = False


class Tenants(Resource[Mode]):
    list = paged(
        "GET /tenants",
        TenantSearch,
        Tenant,
        "Lists tenants by name, with their settings and usage.",
        Page,
        ByName,
    )
    add = operation("POST /tenants", SettingChanges, Credentials, "Adds a tenant.", status=201)
    get = operation("GET /tenants/{name}", OfTenant, Tenant, "Shows its settings and usage.")
    configure = operation(
        "PATCH /tenants/{name}",
        SettingChanges,
        Tenant,
        "Changes the settings that are given. They hold on every router on return.",
    )
    suspend = operation(
        "POST /tenants/{name}/suspend",
        OfTenant,
        Tenant,
        "Refuses its calls. Its timers, deliveries and automated tasks wait.",
    )
    resume = operation("POST /tenants/{name}/resume", OfTenant, Tenant, "Serves it again.")
    release = operation(
        "POST /tenants/{name}/release",
        OfTenant,
        Tenant,
        "Lets a restored or imported tenant run its timers, call its services and send mail.",
    )
    rotate = operation(
        "POST /tenants/{name}/rotate",
        Rotation,
        Credentials,
        "Replaces all its API keys with one new key, and the password of its YAWL user `admin`.",
    )
    remove = operation(
        "DELETE /tenants/{name}",
        Removal,
        JobProgress,
        "Removes it at once. `/jobs` shows the deletion of its data.",
        status=202,
    )
    jobs = listed(
        "GET /jobs", NoArguments, JobProgress, "Lists imports and removals under way.", page=Page
    )
    usage = listed(
        "GET /tenants/{name}/usage",
        UsageSearch,
        DailyUsage,
        "Counts its requests by day.",
        page=Page,
    )
    specifications = paged(
        "GET /tenants/{name}/specifications",
        OfTenant,
        Specification,
        "Lists its specifications.",
        Page,
        ById,
    )
    cases = paged(
        "GET /tenants/{name}/specifications/{specification}/cases",
        OfSpecification,
        Case,
        "Lists a specification's cases, the newest first, finished ones too.",
        Page,
        ById,
    )
    export = stream(
        "GET /tenants/{name}/archive",
        Export,
        "application/gzip",
        "Exports the tenant as it was at one moment. Give a passphrase or recipients.",
    )
    import_archive = operation(
        "POST /imports",
        Archive,
        Imported,
        "Adds a tenant from an archive. `/jobs` shows how far it is.",
        status=201,
    )
