"""Adds, changes and removes tenants."""

from difflib import get_close_matches
from typing import Any

import msgspec
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.schemas.management import tenants as records
from marina.schemas.management.fields import Page
from marina.schemas.management.tenants import Credentials, Rotation, SettingChanges
from marina.store import credentials, overview, usage
from marina.store.attached_engines import require_no_attached
from marina.store.audit import AuditEntry
from marina.store.erasure import mark_removed
from marina.store.holds import change_holds
from marina.store.jobs import list_jobs, stage_of
from marina.store.nodes import list_nodes
from marina.store.onboarding import onboard
from marina.store.tenants import (
    Quotas,
    TenantRecord,
    TenantSettings,
    TenantState,
    change_settings,
    read_tenant,
    revise,
)
from marina.web.pages.merging import conflict
from marina_management.context import ManagementContext, tenant_named
from marina_management.records import page_of, record_of
from marina_management.services.members import check_pins

_NOT_OFFERED = {
    "codelets": 'No node has a codelet "{}" installed.',
    "pools": 'No node serves a pool "{}".',
}


def tenant_audit_entry(actor: str, action: str, name: str, **details: Any) -> AuditEntry:
    return AuditEntry(actor, f"tenant.{action}", f"tenant/{name}", details)


def _urls(management: ManagementContext, name: str) -> dict[str, Any]:
    base = management.settings.public_url.rstrip("/")
    return {"name": name, "yawl_url": f"{base}/yawl-{name}", "portal_url": f"{base}/portal/{name}"}


def offered_by_nodes(connection: Connection) -> dict[str, list[str]]:
    """Returns the `codelets` that are installed on some node, and the `pools` that one serves."""
    nodes = list_nodes(connection)
    return {
        "codelets": sorted({name for node in nodes for name in node.codelets}),
        "pools": sorted({name for node in nodes for name in node.pools}),
    }


def _warnings(settings: TenantSettings, offered: dict[str, list[str]]) -> list[str]:
    """Names the codelets and pools that no node has. They are allowed, since one may yet join."""
    warnings = []
    for setting, text in _NOT_OFFERED.items():
        for name in getattr(settings, setting):
            if name not in offered[setting]:
                close = get_close_matches(name, offered[setting], 1)
                warnings.append(
                    text.format(name) + "".join(f' Did you mean "{one}"?' for one in close)
                )
    return warnings


def _describe(
    connection: Connection, management: ManagementContext, rows: overview.Rows
) -> list[records.Tenant]:
    requests, described = usage.total_requests(connection, [row.id for row in rows]), []
    offered = offered_by_nodes(connection)
    for row in rows:
        settings = msgspec.convert(row.settings, TenantSettings)
        used = {"launched_cases": row.launched, "requests": requests.get(row.id, 0)}
        others = msgspec.structs.asdict(settings) | _urls(management, row.name)
        others |= {
            "state": "importing" if row.stage else row.state,
            "warnings": _warnings(settings, offered),
            "usage": record_of(records.Usage, row, **used),
            "quotas": record_of(records.Quotas, settings.quotas),
        }
        others |= {name: list(others[name]) for name in ("engines", "codelets", "pools")}
        described.append(record_of(records.Tenant, row, **others))
    return described


def _given(body: SettingChanges) -> dict[str, Any]:
    """Returns the members that a request has set, other than the tenant's name."""
    given: dict[str, Any] = msgspec.to_builtins(body)
    return {name: value for name, value in given.items() if name != "name"}


async def list_tenants(
    management: ManagementContext, containing: str = "", after: str = "", limit: int = 100
) -> Page[records.Tenant]:
    def read(connection: Connection) -> list[records.Tenant]:
        rows = overview.tenant_rows(connection, containing, after, limit + 1)
        return _describe(connection, management, rows)

    return page_of(await management.database.read(read), limit, lambda one: one.name)


async def show(management: ManagementContext, name: str) -> records.Tenant:
    def read(connection: Connection) -> records.Tenant:
        row = overview.tenant_row(connection, tenant_named(connection, name).id)
        return _describe(connection, management, [row])[0]

    return await management.database.snapshot(read)


async def daily_usage(
    management: ManagementContext, name: str, days: int
) -> list[records.DailyUsage]:
    counted = await management.database.read(
        lambda c: usage.requests_by_day(c, tenant_named(c, name).id, days)
    )
    return [records.DailyUsage(day=day, requests=count) for day, count in counted.items()]


def _applied(
    connection: Connection, tenant_id: int, settings: TenantSettings, requested: dict[str, Any]
) -> TenantSettings:
    changed = msgspec.to_builtins(settings) | requested
    quotas = msgspec.to_builtins(settings.quotas)
    for name, value in requested.get("quotas", {}).items():
        quotas[name] = getattr(Quotas(), name) if value is None else value
    changed |= {"quotas": quotas, "engines": sorted(set(changed["engines"]))}
    result = msgspec.convert(changed, TenantSettings)
    if result.engines != settings.engines:
        check_pins(connection, tenant_id, frozenset(result.engines))
    return result


async def add(management: ManagementContext, actor: str, body: SettingChanges) -> Credentials:
    requested = _given(body)
    added = await management.audited_write(
        tenant_audit_entry(actor, "add", body.name, **requested),
        lambda c: onboard(
            c, body.name, _applied(c, 0, TenantSettings(), requested), management.vault
        ),
    )
    secrets = {"api_key": added.api_key, "yawl_password": added.yawl_password}
    return Credentials(**_urls(management, body.name), **secrets)


def settled_tenant(connection: Connection, name: str) -> TenantRecord:
    tenant = tenant_named(connection, name)
    if stage_of(connection, tenant.id):
        raise Refusal(Cause.CONFLICT, f'"{name}" is still being imported. Wait for that to end.')
    return tenant


def _revised(connection: Connection, name: str) -> TenantRecord:
    tenant_id = settled_tenant(connection, name).id
    revise(connection, tenant_id)
    return read_tenant(connection, tenant_id)  # as it is once no other change can come between


async def configure(
    management: ManagementContext,
    actor: str,
    name: str,
    body: SettingChanges,
    merged_with: records.Tenant | None = None,
) -> records.Tenant:
    """With `merged_with`, it refuses to replace a setting that differs from that record's."""
    requested = _given(body)

    def change(connection: Connection) -> None:
        tenant = _revised(connection, name)
        for setting in requested if merged_with else ():
            stored, seen = (getattr(one, setting) for one in (tenant.settings, merged_with))
            if msgspec.json.encode(stored) != msgspec.json.encode(seen):
                raise conflict({})
        settings = _applied(connection, tenant.id, tenant.settings, requested)
        change_settings(connection, tenant.id, **msgspec.structs.asdict(settings))

    await management.audited_write(
        tenant_audit_entry(actor, "configure", name, **requested), change
    )
    return await show(management, name)


async def set_suspended(
    management: ManagementContext, actor: str, name: str, suspended: bool
) -> records.Tenant:
    def change(connection: Connection) -> None:
        tenant = _revised(connection, name)
        state = TenantState.SUSPENDED if suspended else tenant.settings.unsuspended_state
        overview.set_tenant_state(connection, tenant.id, state)

    await management.audited_write(
        tenant_audit_entry(actor, "suspend" if suspended else "resume", name), change
    )
    return await show(management, name)


async def release(
    management: ManagementContext, actor: str, name: str, from_yawl: bool = False
) -> records.Tenant:
    """Ends the hold on a restored copy or, with `from_yawl`, that of a move from YAWL."""

    def change(connection: Connection) -> None:
        hold = "held" if from_yawl else "restored"
        change_holds(connection, _revised(connection, name).id, **{hold: False})

    await management.audited_write(tenant_audit_entry(actor, "release", name), change)
    return await show(management, name)


async def rotate(
    management: ManagementContext, actor: str, name: str, body: Rotation
) -> Credentials:
    def change(connection: Connection) -> dict[str, str]:
        tenant_id, fresh = _revised(connection, name).id, {}
        if "api_key" in body.secrets:
            _retire_keys(connection, tenant_id, body.grace_seconds)
            _, fresh["api_key"] = credentials.add_api_key(connection, tenant_id, "rotated key")
        if "yawl_password" in body.secrets:
            password = credentials.reset_admin_password(connection, tenant_id, management.vault)
            fresh["yawl_password"] = password
        return fresh

    fresh = await management.audited_write(
        tenant_audit_entry(
            actor, "rotate", name, secrets=body.secrets, grace_seconds=body.grace_seconds
        ),
        change,
    )
    return Credentials(**_urls(management, name), **fresh)


def _retire_keys(connection: Connection, tenant_id: int, grace_seconds: int) -> None:
    until = now_ms() + grace_seconds * 1000
    for key in credentials.list_api_keys(connection, tenant_id):
        if not grace_seconds:
            credentials.revoke_api_key(connection, tenant_id, key.id)
        elif not 0 < key.expires_at < until:
            credentials.expire_api_key(connection, tenant_id, key.id, until)


async def remove(
    management: ManagementContext, actor: str, name: str, confirmation: str
) -> records.JobProgress:
    """Removes a tenant at once. Housekeeping then deletes its data."""

    def change(connection: Connection) -> records.JobProgress:
        tenant = tenant_named(connection, name)
        if confirmation != name:
            raise Refusal(
                Cause.INVALID,
                f'Removing "{name}" deletes all its cases and history for good.'
                " Confirm it by giving the tenant's name. Nothing was removed.",
            )
        require_no_attached(connection, tenant.id, "removed")
        mark_removed(connection, tenant.id)
        (job,) = (one for one in list_jobs(connection) if one.tenant == tenant.id)
        return record_of(records.JobProgress, job)

    job = await management.audited_write(tenant_audit_entry(actor, "remove", name), change)
    management.job_added.set()
    return job


async def jobs(management: ManagementContext) -> list[records.JobProgress]:
    return [
        record_of(records.JobProgress, job) for job in await management.database.read(list_jobs)
    ]
