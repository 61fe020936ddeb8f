"""Keeps Marina's records in step with an attached engine, whose announcements may be lost."""

import contextlib
import os

from marina.core.documents import quote
from marina.runtime.background import now_ms
from marina.store import attached_cases
from marina.store.attached_cases import UNSETTLED_MS, AttachedCase, Stage
from marina.store.attached_engines import AttachedEngine, change_attached, tenants_of
from marina.store.destinations import DEFAULT_WORKLIST
from marina.store.fleet import State, until_routers_have_seen
from marina_router.attached import client, ids
from marina_router.attached.calls import record_unannounced_end
from marina_router.attached.launches import has_started, mark_started
from marina_router.routing.router import Router
from marina_router.yawl_import.connection import EngineFailure

Named = tuple[str, str]  # a specification's identifier or URI, and its version
_AT_ONCE = 200
_NOTHING_TO_LIST = "Invalid action or exception was thrown."  # as Interface A says it


async def running_cases(router: Router, engine: AttachedEngine) -> dict[str, Named]:
    listed = await client.parsed(await client.ask(router, engine, "ib", "getAllRunningCases"))
    return {
        case.text or "": (one.get("identifier") or one.get("uri", ""), one.get("version", ""))
        for one in listed.iter("specificationID")
        for case in one
    }


async def sync_cases(router: Router, engine: AttachedEngine) -> list[str]:
    """Record the cases that have begun or ended unannounced.

    Returns the local ids of those that belong to no specification that Marina knows there.
    """
    stages = (*attached_cases.OPEN, Stage.MOVED, Stage.DISCARDED)
    known = await router.read(attached_cases.cases_at, engine.id, stages)  # before the list
    running = await running_cases(router, engine)
    write = router.database.write
    for local_id, case in known.items():
        if case.stage is Stage.RUNNING and local_id not in running:
            await record_unannounced_end(router, engine, case)
        elif case.stage is Stage.LAUNCHING:
            if await has_started(router, engine, case):
                await write(mark_started, case)
            elif now_ms() - case.started_at > 2 * UNSETTLED_MS:
                await write(attached_cases.undo_launch, case, False)
    new = {local_id: named for local_id, named in running.items() if local_id not in known}
    for local_id in () if engine.state is State.STARTING else list(new):
        # One that began just before the list may have ended since, and must not be opened again.
        case_now = await router.read(attached_cases.find_by_local_id, engine.id, local_id)
        if case_now and (
            case_now.stage in stages or not await client.is_running(router, engine, local_id)
        ):
            del new[local_id]
    recorded = await take_in(router, engine, new, await _start_times(router, engine, len(new)))
    return sorted(new.keys() - {case.local_id for case in recorded})


async def _start_times(router: Router, engine: AttachedEngine, wanted: int) -> dict[str, int]:
    """Only an engine that is being attached has cases that are not new."""
    if not wanted or engine.state is not State.STARTING:
        return {}
    listed = await client.parsed(await client.ask(router, engine, "ib", "getCaseInstanceSummary"))
    summaries = listed.iter("caseInstance")
    return {one.findtext("caseid", ""): int(one.findtext("starttime") or 0) for one in summaries}


async def take_in(
    router: Router, engine: AttachedEngine, found: dict[str, Named], started: dict[str, int]
) -> list[AttachedCase]:
    """Record running cases. Those that Marina did not launch become the owner's."""
    owner, cases = await router.tenants.get(engine.owner), []
    # Those that can keep their number come first.
    for local_id, named in sorted(found.items(), key=lambda one: not _number_in(one[0])):
        if ids.COPY.fullmatch(named[0]):
            if case := await router.read(attached_cases.find_by_local_id, engine.id, local_id):
                cases.append(case)
        elif owner and (record := ids.own_specification(owner, engine, *named)):
            place = (owner.id, _number_in(local_id), engine.id, local_id, record.id)
            cases.append(AttachedCase(*place, Stage.RUNNING, started.get(local_id) or now_ms()))
    recorded = []
    for start in range(0, len(cases), _AT_ONCE):
        some = cases[start : start + _AT_ONCE]
        recorded += await router.database.write(attached_cases.record_running, some)
    return recorded


def _number_in(local_id: str) -> int:
    """The number that a case can keep, or 0."""
    is_plain = local_id.isascii() and local_id.isdecimal() and not local_id.startswith("0")
    return int(local_id) if is_plain and len(local_id) <= 15 else 0


async def services_on(router: Router, engine: AttachedEngine) -> dict[str, str]:
    """The names of the engine's services, by URL."""
    try:
        listed = await client.parsed(await client.ask(router, engine, "ia", "getYAWLServices"))
    except EngineFailure as failure:
        if str(failure) != _NOTHING_TO_LIST:
            raise
        return {}
    return {one.get("id", ""): one.findtext("servicename", "") for one in listed}


async def sync_services(router: Router, engine: AttachedEngine, silence: bool) -> AttachedEngine:
    """Have the engine announce to Marina, and record whom else it tells.

    Its other services are removed with `silence`, and once Marina is its default worklist. Marina
    then passes the announcements on to them.
    """
    listener, worklist = (ids.announcement_url(router, engine, r) for r in ("listener", "worklist"))
    services = await services_on(router, engine)
    if worklist != engine.worklist_url:  # Marina has a new public URL
        engine = await change_engine(router, engine, worklist_url=worklist)
    exclusive = services.get(worklist) == DEFAULT_WORKLIST
    if not exclusive and listener not in services:
        # A service of this name replaces nothing in YAWL, but some engines have none without it.
        name = "Marina" if DEFAULT_WORKLIST in services.values() else DEFAULT_WORKLIST
        service = (
            f'<yawlService id="{quote(listener)}"><documentation>Marina</documentation>'
            f"<servicename>{name}</servicename><servicepassword>{os.urandom(20).hex()}"
            "</servicepassword><assignable>false</assignable></yawlService>"
        )
        await client.send(router, engine, "ia", "newYAWLService", service=service)
    others = {url: name for url, name in services.items() if url not in (listener, worklist)}
    if exclusive or silence:
        engine = await _record(router, engine, engine.exclusive and exclusive, frozenset())
        for url in [*others, listener] if exclusive and listener in services else others:
            await client.send(router, engine, "ia", "removeYAWLService", serviceURI=url)
        others = {}
    return await _record(router, engine, exclusive, frozenset(others.values()))


async def _record(
    router: Router, engine: AttachedEngine, exclusive: bool, direct: frozenset[str]
) -> AttachedEngine:
    if (exclusive, direct) == (engine.exclusive, engine.direct_services):
        return engine
    return await change_engine(router, engine, exclusive=exclusive, direct_services=sorted(direct))


async def change_engine(
    router: Router, engine: AttachedEngine, **columns: object
) -> AttachedEngine:
    """Change what routers cache of an engine, and wait until they have seen it."""
    revision = await router.database.write(change_attached, engine.id, **columns)
    await router.heartbeat.until_seen(revision)
    await until_routers_have_seen(router.database, revision)
    return (await client.attached_engines(router).current(revision)).get(engine.id, engine)


async def unload_copies(router: Router, engine: AttachedEngine, everything: bool = False) -> None:
    """Unload the copies of specifications that their tenants have unloaded, or all of them."""
    reply = await client.ask(router, engine, "ib", "getSpecificationPrototypesList")
    await router.heartbeat.until_current()
    loaded: set[int] = set()
    for tenant_id in () if everything else await router.read(tenants_of, engine.id):
        tenant = await router.tenants.get(tenant_id)
        loaded.update(tenant.specifications if tenant else ())
    for one in await client.parsed(reply):
        identifier = one.findtext("id", "")
        copy = ids.COPY.fullmatch(identifier)
        is_ours = copy and identifier == ids.copy_identifier(engine, int(copy[1]))
        if copy and is_ours and int(copy[1]) not in loaded:
            named = {
                "specuri": one.findtext("uri", ""),
                "specversion": one.findtext("specversion", ""),
            }
            with contextlib.suppress(EngineFailure):  # it still has cases
                await client.send(
                    router, engine, "ia", "unload", specidentifier=identifier, **named
                )
