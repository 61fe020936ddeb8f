"""Takes what attached engines announce, and queues it for the tenant's services under its ids."""

import hmac
from urllib.parse import urlencode

from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from marina.core.documents import Element, parse, serialize
from marina.core.limits import CASE_DATA_BYTES
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from marina.runtime.retry import with_retries
from marina.store import attached_cases
from marina.store.attached_announcements import add_announcements
from marina.store.attached_cases import AttachedCase, Stage
from marina.store.attached_engines import AttachedEngine
from marina.store.destinations import Destination
from marina.web.body_limit import BodyLimit
from marina_router.attached import client, ids
from marina_router.attached.deliveries import queue_changed
from marina_router.attached.indexing import entry_for
from marina_router.attached.launches import mark_started
from marina_router.attached.lists import Entry, service_for
from marina_router.attached.sync import take_in
from marina_router.routing.router import Router, Tenant
from marina_router.services.destinations import service_at, services_of
from marina_router.services.specifications import record_of
from marina_router.yawl import forms

_TO_ONE_SERVICE = ("announceItemEnabled", "announceItemCancelled", "announceTimerExpiry")
_ENDS = {"announceCaseCompleted": CaseState.COMPLETED, "announceCaseCancelled": CaseState.CANCELLED}
_PASSED_ON = ("action", "oldStatus", "newStatus", "casedata", "tasks", "delayed")


async def receive_announcement(request: Request) -> PlainTextResponse:
    """Answer an engine's call. It probes the URL with HEAD and GET."""
    router: Router = request.app.state.router
    try:
        engine, role = await _caller(router, request.url.path)
        if request.method == "POST":
            limit = BodyLimit(request.scope, 4 * CASE_DATA_BYTES, "The announcement is too large.")
            body = bytearray()
            async for chunk in request.stream():
                limit.count(len(chunk))
                body += chunk
            # Once it has Marina as its worklist, the listener would hear most things again.
            if role == "worklist" or not engine.exclusive:
                await _take(router, engine, forms.decode(bytes(body)))
    except Refusal as refusal:
        status = {Cause.NOT_FOUND: 404, Cause.UNAVAILABLE: 503}.get(refusal.cause, 400)
        return PlainTextResponse(refusal.message, status)
    return PlainTextResponse("OK")


async def _caller(router: Router, path: str) -> tuple[AttachedEngine, str]:
    parts = ids.ANNOUNCEMENT_PATH.match(path)
    engine = parts and (await client.attached_engines(router).current()).get(int(parts[1]))
    if not (parts and engine and hmac.compare_digest(parts[2], ids.token_of(engine))):
        raise Refusal(Cause.NOT_FOUND, "No attached engine announces to this URL.")
    return engine, parts[3]


async def _take(router: Router, engine: AttachedEngine, form: forms.Form) -> None:
    item = parse(form["workItem"], 2 * CASE_DATA_BYTES) if "workItem" in form else None
    about = form if item is None else {str(one.tag): one.text or "" for one in item}
    case_id = about.get("caseID") or about.get("caseid", "")
    case = await _case_of(router, engine, ids.root_id(case_id), about)
    if case is None or case.stage in (Stage.DISCARDED, Stage.ERASED):
        return
    tenant = await router.tenant(case.tenant_id, even_suspended=True)
    record = await record_of(tenant, case.specification_id)
    fields = {name: form[name] for name in _PASSED_ON if name in form}
    if item is None:
        fields["caseID"] = f"{case.number}{case_id.removeprefix(case.local_id)}"
    else:
        ids.to_global(item, case, record)
        fields["workItem"] = serialize(item)
    if "specuri" in form:
        fields |= {"specuri": record.uri, "specversion": record.version}
        fields |= {"specidentifier": record.identifier} if record.identifier else {}
    encoded = urlencode(fields)
    services = await _recipients(tenant, engine, case, form["action"], item)
    end = _ENDS.get(form["action"]) if case_id == case.local_id else None
    output = serialize(parse(form["casedata"])) if end and form.get("casedata") else ""
    entries = {case: await entry_for(tenant, case, output)} if output else {}

    def record_and_queue(connection: Connection) -> None:
        if end:
            attached_cases.record_end(connection, case, end, output)
            attached_cases.replace_entries(connection, entries, Stage.ENDED)
        elif case.stage is Stage.LAUNCHING:
            mark_started(connection, case)
        add_announcements(connection, tenant.id, [(case.number, s.id, encoded) for s in services])

    if services or end or case.stage is Stage.LAUNCHING:
        await with_retries(lambda: router.database.write(record_and_queue))
        queue_changed(router).set()


async def _case_of(
    router: Router, engine: AttachedEngine, local_id: str, about: dict[str, str]
) -> AttachedCase | None:
    """The announced case, which may have been launched on the engine itself, or late."""
    case = await router.read(attached_cases.find_by_local_id, engine.id, local_id)
    if case and case.stage is Stage.UNSTARTED:
        await router.database.write(attached_cases.record_running, [case])
    if case or "specuri" not in about:
        return case
    named = (about.get("specidentifier") or about["specuri"], about.get("specversion", ""))
    return next(iter(await take_in(router, engine, {local_id: named}, {})), None)


async def _recipients(
    tenant: Tenant, engine: AttachedEngine, case: AttachedCase, action: str, item: Element | None
) -> list[Destination]:
    if item is not None and action in _TO_ONE_SERVICE:
        service = service_for(tenant, await tenant.model(case.specification_id), item)
        return [service] if service else []
    observer = service_at(tenant, case.observer) if action == "announceCaseCompleted" else None
    told = engine.direct_services if tenant.id == engine.owner else ()
    return [
        one for one in ([observer] if observer else services_of(tenant)) if one.name not in told
    ]


async def announce_again(
    tenant: Tenant, entries: list[Entry], to: Destination | None = None
) -> None:
    """Announce listed items as enabled. The engine itself would do so for all its tenants."""
    queued = []
    for entry in entries:
        model = await tenant.model(entry.case.specification_id)
        if service := to or service_for(tenant, model, entry.element):
            form = urlencode(
                {"action": "announceItemEnabled", "workItem": serialize(entry.element)}
            )
            queued.append((entry.case.number, service.id, form))
    await tenant.router.database.write(add_announcements, tenant.id, queued)
    queue_changed(tenant.router).set()
