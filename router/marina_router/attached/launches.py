"""Launches on attached engines.

Marina chooses the local id and records it first. So after a lost reply it can ask the engine for
that very case, and never sends the launch again.
"""

import contextlib

from sqlalchemy import Connection

from marina.core.caching import cached_async
from marina.core.commands import Launch
from marina.core.reader.contents import needs_java
from marina.core.refusals import Cause, Refusal
from marina.protocol.messages import Apply
from marina.runtime.background import now_ms
from marina.store import attached_cases
from marina.store.attached_cases import AttachedCase, Stage
from marina.store.attached_engines import AttachedEngine
from marina.store.fleet import State
from marina.store.specifications import SpecificationRecord
from marina_router.attached import client, ids
from marina_router.routing.engines import OutcomeUnknown
from marina_router.routing.router import Router, Tenant
from marina_router.services.cases import NeedsClaim, NumberInUse
from marina_router.services.specifications import record_of
from marina_router.yawl.specifications import definition
from marina_router.yawl_import.connection import EngineFailure

_COPY_SECONDS = 30.0


async def launch_if_kept(tenant: Tenant, call: Apply) -> bool:
    """Launch a case whose specification is kept on attached engines. Returns whether it is."""
    assert isinstance(call.command, Launch)
    engines = await client.engines_of(tenant)
    # A case that is moving leaves its number free for a moment.
    may_clash = call.repeated or any(one.state is State.DRAINING for one in engines.values())
    if may_clash and (earlier := await tenant.read(attached_cases.find_by_number, call.number)):
        if earlier.request_id != call.request_id or earlier.stage is Stage.UNSTARTED:
            raise _in_use(call.number)
        await _confirm(tenant.router, engines[earlier.engine_id], earlier)
        return True
    record = await record_of(tenant, call.specification_id)
    only_there = await _needs_java(tenant, record.id)
    if not (
        only_there or {"*", record.key, record.uri} & {*tenant.record.settings.keep_on_attached}
    ):
        return False
    serving = [one for one in engines.values() if one.state is State.SERVING]
    if not serving and not only_there:
        return False
    if call.key:
        raise NeedsClaim
    usable = [one for one in serving if one.exclusive or record.id in one.own_specifications]
    if not usable or call.command.start_at:
        raise _cannot_launch(record, serving, usable)
    first = call.number % len(usable)
    *others, last = usable[first:] + usable[:first]
    for engine in others:
        with contextlib.suppress(client.EngineDown):
            await _launch_on(tenant, engine, record, call, call.command)
            return True
    await _launch_on(tenant, last, record, call, call.command)
    return True


@cached_async
async def _needs_java(tenant: Tenant, specification_id: int) -> bool:
    return needs_java(await tenant.model(specification_id))


def _in_use(number: int) -> NumberInUse:
    return NumberInUse(Cause.CONFLICT, f"There already is a case {number}.")


def _cannot_launch(
    record: SpecificationRecord, serving: list[AttachedEngine], usable: list[AttachedEngine]
) -> Refusal:
    if usable:
        reason = "a launch cannot be delayed there"
    elif serving:
        reason = (
            f"engine {serving[0].id} can take no new specification until the operator has pointed"
            " its default worklist at Marina"
        )
    else:
        reason = "none of them takes new cases now"
    return Refusal(Cause.CONFLICT, f"{record} is kept on attached YAWL engines, and {reason}.")


async def _launch_on(
    tenant: Tenant, engine: AttachedEngine, record: SpecificationRecord, call: Apply, launch: Launch
) -> None:
    router, write = tenant.router, tenant.router.database.write
    if record.id not in engine.own_specifications:
        await _upload_copy(tenant, engine, record)
    # The engine's own specifications have it call services itself, which then hear the local id.
    local_id = str(call.number) if record.id in engine.own_specifications else ""
    place = (tenant.id, call.number, engine.id, local_id, record.id, Stage.LAUNCHING, now_ms())
    wanted = AttachedCase(*place, launch.reference, launch.observer, call.request_id)
    if (case := await write(attached_cases.begin_launch, wanted)) is None:
        raise _in_use(call.number)
    fields = ids.local_names(engine, record) | {"caseid": case.local_id}
    given = {"caseParams": launch.data, "logData": launch.log}
    fields |= {name: value for name, value in given.items() if value}
    try:
        await client.send(router, engine, "ib", "launchCase", **fields)
    except OutcomeUnknown:
        return await _confirm(router, engine, case)
    except client.EngineDown:
        await write(attached_cases.undo_launch, case, True)
        raise
    except EngineFailure as failure:
        await write(attached_cases.undo_launch, case, not local_id)
        tenant.cache.pop((_upload_copy, engine.id, record.id), None)  # the engine may have lost it
        raise Refusal(Cause.INVALID, ids.failure_in_global(str(failure), case, record)) from None
    await router.database.write_statement(mark_started, case)


def mark_started(connection: Connection, case: AttachedCase) -> None:
    attached_cases.set_stage(connection, case, Stage.RUNNING, Stage.LAUNCHING)


async def _upload_copy(tenant: Tenant, engine: AttachedEngine, record: SpecificationRecord) -> None:
    if (_upload_copy, engine.id, record.id) in tenant.cache:
        return
    router, names = tenant.router, ids.local_names(engine, record)
    copy = await router.sandbox.run(
        ids.as_copy,
        await definition(tenant, record),
        names["specidentifier"],
        tenant=tenant.id,
        seconds=_COPY_SECONDS,
    )
    try:
        await client.send(router, engine, "ia", "upload", specXML=copy)
    except OutcomeUnknown as unknown:  # of the upload. No launch has been sent.
        raise client.EngineDown(*unknown.args) from None
    except EngineFailure as failure:
        try:  # it is refused too if it is there already
            await client.ask(router, engine, "ib", "getSpecificationData", **names)
        except EngineFailure:
            reason = ids.COPY.sub(lambda _: record.key, str(failure))
            message = f"The attached engine {engine.id} refuses {record}: {reason}"
            raise Refusal(Cause.CONFLICT, message) from None
    tenant.cache[_upload_copy, engine.id, record.id] = True


async def _confirm(router: Router, engine: AttachedEngine, case: AttachedCase) -> None:
    """Return if a launch is known to have arrived: the case runs, is logged or was announced."""
    with contextlib.suppress(Refusal):
        if case.stage is not Stage.LAUNCHING or await has_started(router, engine, case):
            return await router.database.write_statement(mark_started, case)
    now = await router.read(attached_cases.find_by_number, case.tenant_id, case.number)
    if now is None or now.stage in (Stage.LAUNCHING, Stage.UNSTARTED):
        raise OutcomeUnknown(
            Cause.UNAVAILABLE,
            f"The attached engine {engine.id} did not answer the launch of case {case.number},"
            " which may yet start. Look for that case in two minutes, before you launch it anew.",
        )


async def has_started(router: Router, engine: AttachedEngine, case: AttachedCase) -> bool:
    place = (router, engine, case.local_id)
    return await client.is_running(*place) or await client.is_logged(*place, "CaseComplete")
