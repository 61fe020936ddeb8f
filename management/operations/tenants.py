"""Adds, changes and removes tenants."""

from typing import Any

import msgspec
from sqlalchemy import Connection

from engine_api.running import now_ms
from management import records
from management.office import Office, tenant_named
from management.operations.members import check_pins
from management.records import Credentials, Page, Rotation, SettingChanges, TenantWish
from store import credentials, overview, usage
from store.audit import Deed
from store.erasure import mark_removed
from store.jobs import list_jobs, stage_of
from store.onboarding import onboard
from store.tenants import Quotas, TenantRecord, TenantSettings, TenantState, change_settings, revise
from workflow.refusals import Cause, Refusal


def tenant_deed(actor: str, action: str, name: str, **details: Any) -> Deed:
    return Deed(actor, f"tenant.{action}", f"tenant/{name}", details)


def _urls(office: Office, name: str) -> dict[str, Any]:
    base = office.settings.public_url.rstrip("/")
    return {"name": name, "yawl_url": f"{base}/yawl-{name}", "portal_url": f"{base}/portal/{name}"}


def _describe(connection: Connection, office: Office, rows: overview.Rows) -> list[records.Tenant]:
    requests = usage.total_requests(connection, [row.id for row in rows])
    return [
        records.Tenant(
            id=row.id,
            state="importing" if row.stage else row.state,
            created_at=row.created_at,
            usage=records.Usage(
                open_cases=row.open_cases,
                launched_cases=row.launched,
                specifications=row.specifications,
                requests=requests.get(row.id, 0),
                storage_bytes=row.storage_bytes,
            ),
            **_urls(office, row.name),
            **msgspec.structs.asdict(msgspec.convert(row.settings, TenantSettings)),
        )
        for row in rows
    ]


async def list_tenants(
    office: Office, containing: str = "", after: str = "", limit: int = 100
) -> Page[records.Tenant]:
    def read(connection: Connection) -> list[records.Tenant]:
        rows = overview.tenant_rows(connection, containing, after, limit + 1)
        return _describe(connection, office, rows)

    return Page[records.Tenant].of(await office.database.read(read), limit, lambda one: one.name)


async def show(office: Office, name: str) -> records.Tenant:
    def read(connection: Connection) -> records.Tenant:
        row = overview.tenant_row(connection, tenant_named(connection, name).id)
        return _describe(connection, office, [row])[0]

    return await office.database.snapshot(read)


async def daily_usage(office: Office, name: str, days: int) -> list[records.DailyUsage]:
    counted = await office.database.read(
        lambda c: usage.requests_by_day(c, tenant_named(c, name).id, days)
    )
    return [records.DailyUsage(day=day, requests=count) for day, count in counted.items()]


def _applied(
    connection: Connection, tenant_id: int, settings: TenantSettings, wished: dict[str, Any]
) -> TenantSettings:
    changed = msgspec.to_builtins(settings) | wished
    quotas = msgspec.to_builtins(settings.quotas)
    for name, value in wished.get("quotas", {}).items():
        quotas[name] = getattr(Quotas(), name) if value is None else value
    changed |= {"quotas": quotas, "engines": sorted(set(changed["engines"]))}
    result = msgspec.convert(changed, TenantSettings)
    if result.engines != settings.engines:
        check_pins(connection, tenant_id, frozenset(result.engines))
    return result


async def add(office: Office, actor: str, wish: TenantWish) -> Credentials:
    wished = wish.model_dump(exclude_unset=True, exclude={"name"})
    added = await office.act(
        tenant_deed(actor, "add", wish.name, **wished),
        lambda c: onboard(c, wish.name, _applied(c, 0, TenantSettings(), wished), office.vault),
    )
    secrets = {"api_key": added.api_key, "yawl_password": added.yawl_password}
    return Credentials(**_urls(office, wish.name), **secrets)


def settled_tenant(connection: Connection, name: str) -> TenantRecord:
    tenant = tenant_named(connection, name)
    if stage_of(connection, tenant.id):
        raise Refusal(Cause.CONFLICT, f'"{name}" is still being imported. Wait for that to end.')
    return tenant


def _revised(connection: Connection, name: str) -> TenantRecord:
    tenant = settled_tenant(connection, name)
    revise(connection, tenant.id)
    return tenant


async def configure(office: Office, actor: str, name: str, wish: SettingChanges) -> records.Tenant:
    wished = wish.model_dump(exclude_unset=True)

    def change(connection: Connection) -> None:
        tenant = _revised(connection, name)
        settings = _applied(connection, tenant.id, tenant.settings, wished)
        change_settings(connection, tenant.id, **msgspec.structs.asdict(settings))

    await office.act(tenant_deed(actor, "configure", name, **wished), change)
    return await show(office, name)


async def set_suspended(office: Office, actor: str, name: str, suspended: bool) -> records.Tenant:
    state = TenantState.SUSPENDED if suspended else TenantState.ACTIVE
    await office.act(
        tenant_deed(actor, "suspend" if suspended else "resume", name),
        lambda c: overview.set_tenant_state(c, _revised(c, name).id, state),
    )
    return await show(office, name)


async def rotate(office: Office, actor: str, name: str, wish: Rotation) -> Credentials:
    def change(connection: Connection) -> dict[str, str]:
        tenant_id, fresh = _revised(connection, name).id, {}
        if "api_key" in wish.secrets:
            _retire_keys(connection, tenant_id, wish.grace_seconds)
            _, fresh["api_key"] = credentials.add_api_key(connection, tenant_id, "rotated key")
        if "yawl_password" in wish.secrets:
            password = credentials.reset_admin_password(connection, tenant_id, office.vault)
            fresh["yawl_password"] = password
        return fresh

    fresh = await office.act(tenant_deed(actor, "rotate", name, **wish.model_dump()), change)
    return Credentials(**_urls(office, name), **fresh)


def _retire_keys(connection: Connection, tenant_id: int, grace_seconds: int) -> None:
    until = now_ms() + grace_seconds * 1000
    for key in credentials.list_api_keys(connection, tenant_id):
        if not grace_seconds:
            credentials.revoke_api_key(connection, tenant_id, key.id)
        elif not 0 < key.expires_at < until:
            credentials.expire_api_key(connection, tenant_id, key.id, until)


async def remove(office: Office, actor: str, name: str, confirmation: str) -> records.Job:
    """The tenant is gone on return. Housekeeping then deletes its data."""

    def change(connection: Connection) -> records.Job:
        tenant = tenant_named(connection, name)
        if confirmation != name:
            raise Refusal(
                Cause.INVALID,
                f'Removing "{name}" deletes all its cases and history for good.'
                " Confirm it by giving the tenant's name. Nothing was removed.",
            )
        mark_removed(connection, tenant.id)
        (job,) = (one for one in list_jobs(connection) if one.tenant == tenant.id)
        return records.Job.model_validate(job)

    job = await office.act(tenant_deed(actor, "remove", name), change)
    office.job_added.set()
    return job


async def jobs(office: Office) -> list[records.Job]:
    return [records.Job.model_validate(job) for job in await office.database.read(list_jobs)]
