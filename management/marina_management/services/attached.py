"""Attaches and detaches stock YAWL engines. The oldest router does the work on the engine."""

import asyncio
import hmac
from time import monotonic

import httpx
import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.schemas.management.fleet import Detachment, Engine, EngineRequest, KeptSpecifications
from marina.store import attached_cases
from marina.store import attached_engines as store
from marina.store.attached_engines import AttachedEngine, AttachReport
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.fleet import State
from marina.store.tenants import change_settings, next_revision, revise
from marina.web.problems import refusal_at
from marina_management.context import ManagementContext, tenant_named
from marina_management.services.members import describe_engine
from marina_management.services.tenants import settled_tenant, tenant_audit_entry

_ATTACH_SECONDS = 600.0
_POLL_SECONDS = 0.05


def _base_url(text: str) -> str:
    """An engine's URL without the interface, in one spelling."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise refusal_at("yawl_url", "It must look like http://host:8080/yawl, without a login.")
    return str(url.copy_with(fragment=None)).rstrip("/").removesuffix("/ib").removesuffix("/ia")


async def attach(management: ManagementContext, actor: str, asked: EngineRequest) -> Engine:
    """Attaches an engine and waits until it serves, or lets one more tenant use it."""
    for name in ("yawl_url", "password", "tenant"):
        if not getattr(asked, name):
            raise refusal_at(name, f"To attach a YAWL engine, give {name} too.")
    if asked.node:
        raise refusal_at("node", "An attached engine runs on no node of Marina's.")
    if not all([*asked.moved_urls, *asked.moved_urls.values()]):
        raise refusal_at("moved_urls", "Neither the old nor the new beginning may be empty.")
    url, vault = _base_url(asked.yawl_url), management.vault

    def add(connection: Connection) -> tuple[int, int, bool]:
        next_revision(connection)  # so that two calls cannot both find the URL new
        tenant = settled_tenant(connection, asked.tenant)
        if known := next((one for one in store.list_attached(connection) if one.url == url), None):
            _check_sharing(
                known, asked, vault.unseal(known.secret), tenant.settings.attached_engines
            )
            store.set_tenant_attached(connection, engine_id := known.id, tenant.id, True)
        else:
            login = (url, asked.user, vault.seal(asked.password))
            engine_id = store.add_attached(connection, tenant.id, *login, asked.moved_urls)
        details = {"yawl_url": url, "tenant": asked.tenant}
        entry = AuditEntry(actor, "engine.attach", f"engine/{engine_id}", details)
        record_audit_entry(connection, entry)
        return next_revision(connection), engine_id, known is None

    revision, engine_id, is_new = await management.database.write(add)
    await management.until_seen(revision)
    report = await _until_attached(management, engine_id) if is_new else AttachReport()
    engine = await management.database.read(describe_engine, engine_id)
    return replace(engine, notes=report.notes, new_passwords=report.new_passwords)


def _check_sharing(
    known: AttachedEngine, asked: EngineRequest, password: str, in_use: tuple[int, ...]
) -> None:
    if known.id in in_use:
        reason = f'"{asked.tenant}" uses it already'
    elif known.state is not State.SERVING:
        reason = f"it is {known.state}"
    elif asked.user != known.account or not hmac.compare_digest(
        password.encode(), asked.password.encode()
    ):
        reason = "it was attached with another login"
    else:
        return
    raise Refusal(Cause.CONFLICT, f"That is engine {known.id}, and {reason}.")


async def _until_attached(management: ManagementContext, engine_id: int) -> AttachReport:
    until = monotonic() + _ATTACH_SECONDS
    while monotonic() < until:
        engine = await management.database.read(store.find_attached, engine_id)
        assert engine
        if engine.state is State.REMOVED:
            reason = engine.problem.removeprefix(
                f"The attached engine {engine_id} is not available: "
            )
            raise Refusal(Cause.CONFLICT, f"Cannot attach {engine.url}: {reason or 'called off.'}")
        if engine.report:
            await management.database.write(store.note_attached, engine_id, report="")
            return msgspec.json.decode(management.vault.unseal(engine.report), type=AttachReport)
        await asyncio.sleep(_POLL_SECONDS)
    return AttachReport(["It is still being read. `GET /engines` shows when it serves."])


async def detach(management: ManagementContext, actor: str, asked: Detachment) -> None:
    """Forgets an engine without calling it, or ends one tenant's use of it."""

    def change(connection: Connection) -> None:
        if not (engine := describe_engine(connection, asked.engine)).yawl_url:
            raise Refusal(Cause.CONFLICT, f"Engine {engine.id} is one of Marina's own. Drain it.")
        if asked.tenant and asked.tenant not in engine.tenants:
            raise Refusal(Cause.NOT_FOUND, f'"{asked.tenant}" does not use engine {engine.id}.')
        stays = asked.tenant and len(engine.tenants) > 1
        tenant_id = tenant_named(connection, asked.tenant).id if stays else 0
        store.lock_attached(connection, engine.id)
        left = attached_cases.cases_at(connection, engine.id, attached_cases.OPEN, tenant_id)
        if left and (stays or not asked.abandon_cases):
            raise Refusal(
                Cause.CONFLICT,
                f"Engine {engine.id} has {len(left)} open cases. Drain it, or let them end."
                " If it is lost for good, detach it whole and abandon its cases.",
            )
        attached_cases.detach(connection, engine.id, tenant_id)

    details = {"tenant": asked.tenant, "abandon_cases": asked.abandon_cases}
    entry = AuditEntry(actor, "engine.detach", f"engine/{asked.engine}", details)
    await management.audited_write(entry, change)


def kept_specifications(connection: Connection, name: str) -> KeptSpecifications:
    return KeptSpecifications(list(tenant_named(connection, name).settings.keep_on_attached))


async def keep(
    management: ManagementContext, actor: str, name: str, specifications: list[str]
) -> KeptSpecifications:
    def change(connection: Connection) -> KeptSpecifications:
        revise(connection, tenant_id := settled_tenant(connection, name).id)
        change_settings(connection, tenant_id, keep_on_attached=tuple(sorted(set(specifications))))
        return kept_specifications(connection, name)

    entry = tenant_audit_entry(actor, "configure", name, keep_on_attached=specifications)
    return await management.audited_write(entry, change)
