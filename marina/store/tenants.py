"""Tenants, their settings, and the revision that tells caches when those have changed."""

import hashlib
import re
from enum import StrEnum
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from sqlalchemy import Connection, bindparam, case, func, insert, literal_column, select, update

from marina.core.calendars import UTC_CALENDAR, Calendar
from marina.core.refusals import Cause, Refusal
from marina.core.sso import SsoSettings
from marina.store.destinations import Destination, list_destinations
from marina.store.schema import DatabaseNow
from marina.store.tables import admissions, cases, deployment, tenants

KEEP_AUDIT_DAYS = 730
WHOLE_TENANT = 0  # in place of a specification's id
CLOSED = -1  # a ceiling that admits nothing
UNLIMITED = 2**62  # the ceiling of a loaded version, whose cases count under `all_versions`
ALL_VERSIONS_FROM = 2**62  # above the id of any specification

FARTHEST_SKIP = 10**14  # a number chosen near the highest must not use up the sequence

Count = Annotated[int, Meta(ge=0, le=10**12)]
_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
# Spelt out, because SQLite uses a partial index only for a literal.
_NOT_REMOVED = tenants.c.state != literal_column("'removed'")
IS_RESTORED = tenants.c.settings["restored"].as_boolean()
_REVISION = select(deployment.c.revision)
# Built once: a quiet tenant reserves a number for every launch.
_RESERVE = (
    update(tenants)
    .where(tenants.c.id == bindparam("tenant"))
    .values(last_case=tenants.c.last_case + bindparam("count"))
    .returning(tenants.c.last_case)
)


class TenantState(StrEnum):
    ACTIVE = "active"
    HELD = "held"  # restored, or being imported from YAWL: served, but does nothing by itself
    SUSPENDED = "suspended"
    REMOVED = "removed"  # the row stays, without data, so that every cache hears of it


class Quotas(Struct, frozen=True):
    open_cases: Count = 10_000_000
    open_cases_per_specification: Count = 10_000_000
    specifications: Count = 10_000
    requests_per_second: Count = 50_000
    storage_bytes: Annotated[int, Meta(ge=0)] = 20 * 2**30
    mails_per_hour: Count = 1000


class TenantSettings(Struct, frozen=True):
    quotas: Quotas = Quotas()
    engines: tuple[int, ...] = ()  # pins the tenant to these, and keeps others off them
    keep_finished_days: Count | None = None
    title: str = ""
    colour: str = ""
    codelets: tuple[str, ...] = ()  # installed ones that it may use, beside those built in
    pools: tuple[str, ...] = ()  # of nodes, to which it may send codelets
    run_automated_tasks: bool = False  # even though it has a DefaultWorklist
    held: bool = False  # kept apart from the state, so that it outlasts a suspension or a transfer
    restored: bool = False  # a copy, which calls nobody until the operator releases it
    calendar: Calendar = UTC_CALENDAR
    language: str = "en"  # of its pages, and of mail to its people
    keep_audit_days: Count = KEEP_AUDIT_DAYS
    attached_engines: tuple[int, ...] = ()  # the stock YAWL engines that it uses
    keep_on_attached: tuple[str, ...] = ()  # specifications, by URI or identifier; "*" is all
    sso: SsoSettings = SsoSettings()

    @property
    def unsuspended_state(self) -> TenantState:
        return TenantState.HELD if self.held or self.restored else TenantState.ACTIVE


class TenantRecord(Struct, frozen=True):
    id: int
    name: str
    state: TenantState
    revision: int
    created_at: int
    settings: TenantSettings
    destinations: list[Destination]
    # From when webhook ids and idempotency keys hold a time. Repeats of what 0.1.0 has sent do not.
    timed_ids_since: int


def add_tenant(connection: Connection, name: str, settings: TenantSettings) -> int:
    if not _NAME.fullmatch(name):
        raise Refusal(
            Cause.INVALID,
            "A tenant's name is 1 to 40 lower-case letters, digits and hyphens,"
            " and does not begin with a hyphen.",
        )
    revision = next_revision(connection)
    if find_tenant(connection, name):
        raise Refusal(Cause.CONFLICT, f'There already is a tenant named "{name}".')
    row = insert(tenants).values(
        name=name,
        state=TenantState.ACTIVE,
        revision=revision,
        created_at=DatabaseNow(),
        settings=msgspec.to_builtins(settings),
    )
    tenant_id: int = connection.execute(row.returning(tenants.c.id)).scalar_one()
    open_admission(connection, tenant_id, WHOLE_TENANT, settings.quotas.open_cases)
    return tenant_id


@lru_cache(maxsize=10_000)
def all_versions(key: str) -> int:
    """Returns the id under which `admissions` counts every version with this key. It is stored."""
    return ALL_VERSIONS_FROM + int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])


def open_admission(
    connection: Connection, tenant_id: int, specification_id: int, ceiling: int
) -> None:
    connection.execute(
        insert(admissions).values(
            tenant_id=tenant_id, specification_id=specification_id, ceiling=ceiling
        )
    )


def find_tenant(connection: Connection, name: str) -> TenantRecord | None:
    if not _NAME.fullmatch(name):
        return None
    found = connection.scalar(select(tenants.c.id).where(tenants.c.name == name, _NOT_REMOVED))
    return read_tenant(connection, found) if found else None


def read_tenant(connection: Connection, tenant_id: int) -> TenantRecord:
    row = connection.execute(select(tenants).where(tenants.c.id == tenant_id)).one()
    return TenantRecord(
        row.id,
        row.name,
        TenantState(row.state),
        row.revision,
        row.created_at,
        msgspec.convert(row.settings, TenantSettings),
        list_destinations(connection, tenant_id),
        row.timed_ids_since,
    )


def change_settings(connection: Connection, tenant_id: int, **changes: object) -> None:
    """Changes settings and ceilings. Call `revise` first, so that there is one change at a time."""
    settings = msgspec.structs.replace(read_tenant(connection, tenant_id).settings, **changes)
    connection.execute(
        update(tenants)
        .where(tenants.c.id == tenant_id)
        .values(settings=msgspec.to_builtins(settings))
    )
    # Engines lock this row before the tenant's others. In any other order they would deadlock.
    whole = (admissions.c.tenant_id == tenant_id, admissions.c.specification_id == WHOLE_TENANT)
    connection.execute(select(admissions.c.ceiling).where(*whole).with_for_update())
    ceiling = case(
        (admissions.c.specification_id == WHOLE_TENANT, settings.quotas.open_cases),
        else_=settings.quotas.open_cases_per_specification,
    )
    connection.execute(
        update(admissions)
        .where(
            admissions.c.tenant_id == tenant_id, admissions.c.ceiling.not_in((CLOSED, UNLIMITED))
        )
        .values(ceiling=ceiling)
    )


def reserve_case_numbers(connection: Connection, tenant_id: int, count: int) -> range:
    last: int = connection.execute(_RESERVE, {"tenant": tenant_id, "count": count}).scalar_one()
    return range(last - count + 1, last + 1)


def skip_taken_numbers(connection: Connection, tenant_id: int) -> None:
    """Go on after the highest number in use, which a caller or an import may have chosen."""
    highest = select(func.max(cases.c.number)).where(
        cases.c.tenant_id == tenant_id, cases.c.number < FARTHEST_SKIP
    )
    behind = (tenants.c.id == tenant_id, tenants.c.last_case < highest.scalar_subquery())
    connection.execute(update(tenants).where(*behind).values(last_case=highest.scalar_subquery()))


def skip_numbers_to(connection: Connection, tenant_id: int, number: int) -> None:
    """Go on after a number that another engine has used. The sequence never goes back."""
    if not 0 <= number < FARTHEST_SKIP:
        raise Refusal(Cause.INVALID, f"The number must be from 0 to {FARTHEST_SKIP - 1}.")
    behind = (tenants.c.id == tenant_id, tenants.c.last_case < number)
    connection.execute(update(tenants).where(*behind).values(last_case=number))


def next_revision(connection: Connection) -> int:
    """Raises the deployment's revision. Its row lock makes revisions commit in order."""
    raised = update(deployment).values(revision=deployment.c.revision + 1)
    revision: int = connection.execute(raised.returning(deployment.c.revision)).scalar_one()
    return revision


def revise(connection: Connection, tenant_id: int) -> int:
    """Begin a transaction that changes what is cached of a tenant."""
    revision = next_revision(connection)
    connection.execute(update(tenants).where(tenants.c.id == tenant_id).values(revision=revision))
    return revision


def is_at_revision(connection: Connection, tenant_id: int, revision: int) -> bool:
    """Whether the tenant is unchanged. Nobody else can change it until this transaction ends."""
    connection.execute(_REVISION.with_for_update())
    stored = select(tenants.c.revision).where(tenants.c.id == tenant_id)
    return connection.execute(stored).scalar() == revision


def changes_since(connection: Connection, seen: int) -> tuple[int, dict[int, int]]:
    """Returns the deployment's revision, and that of each tenant that has changed after `seen`."""
    revision: int = connection.execute(_REVISION).scalar_one()
    if revision == seen:
        return revision, {}
    changed = select(tenants.c.id, tenants.c.revision).where(tenants.c.revision > seen)
    return revision, {row.id: row.revision for row in connection.execute(changed)}
