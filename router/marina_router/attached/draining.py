"""Moves cases from an attached engine to Marina's own, by the import of exported cases.

Calls on a case wait while it moves. It keeps its number, and its work items keep their ids.
"""

import asyncio
import contextlib

from marina.core.commands import ReadCase
from marina.core.items import SERVICE, Actor, Status
from marina.core.reader.contents import needs_java
from marina.core.refusals import Cause, Refusal
from marina.store import attached_cases
from marina.store.attached_cases import AttachedCase, Stage
from marina.store.attached_engines import AttachedEngine
from marina_router.attached import client, sync
from marina_router.attached.calls import RemoteCase
from marina_router.attached.commands import try_out
from marina_router.attached.performers import logged_performers
from marina_router.routing.router import Router
from marina_router.services.yawl_import import adopt_case
from marina_router.yawl_import.connection import EngineFailure

_AT_ONCE = 8
_IDLE_SECONDS = 2.0  # that a move waits for calls under way, before it gives way to them
_MOVER = Actor("Marina", SERVICE)


async def move_cases(router: Router, engine: AttachedEngine, skipped: set[str]) -> dict[str, str]:
    """Move the running cases, less `skipped`. Returns why some cannot move, by local id."""
    running = await router.read(attached_cases.cases_at, engine.id, [Stage.RUNNING])
    waiting = iter([case for case in running.values() if case.local_id not in skipped])
    obstacles = {}

    async def work() -> None:
        for case in waiting:
            try:
                await _move(router, engine, case)
            except Refusal as refusal:
                if refusal.cause is Cause.UNAVAILABLE:
                    raise
                tenant = await router.tenant(case.tenant_id, even_suspended=True)
                obstacles[case.local_id] = f"Case {case.number} of {tenant.name} stays: {refusal}"

    for outcome in await asyncio.gather(*(work() for _ in range(_AT_ONCE)), return_exceptions=True):
        if outcome:
            raise outcome
    return obstacles


async def _move(router: Router, engine: AttachedEngine, case: AttachedCase) -> None:
    tenant, write = await router.tenant(case.tenant_id), router.database.write
    if needs_java(await tenant.model(case.specification_id)):
        raise Refusal(Cause.CONFLICT, "Its specification needs Java.")
    remote = await RemoteCase.of(tenant, engine, case)
    if not await write(attached_cases.begin_move, case):
        return
    try:
        if not await _becomes_idle(router, case) or not (adoption := await remote.export()):
            return
        for item in adoption.items:
            if item.status is Status.FIRED and item.data is None:
                message = (
                    f"YAWL does not export the value of {case.number}{item.id}. Start it first."
                )
                raise Refusal(Cause.CONFLICT, message)
        adoption.performers = await logged_performers(remote, adoption)
        await try_out(remote, adoption, ReadCase(detail=False))
        await write(attached_cases.remove_row, case)
        await adopt_case(tenant, case.number, case.specification_id, _MOVER, adoption)
    finally:
        await write(attached_cases.end_move, case)


async def _becomes_idle(router: Router, case: AttachedCase) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_IDLE_SECONDS):
            while not await router.read(attached_cases.is_idle, case):
                await asyncio.sleep(0.02)
            return True
    return False


async def discard_originals(router: Router, engine: AttachedEngine) -> AttachedEngine:
    """Settle moves that were cut off, and cancel on the engine the cases that have moved.

    Its services are removed first, or they would hear of it and drop those cases' work items.
    """
    write = router.database.write
    for case in (await router.read(attached_cases.cases_at, engine.id, [Stage.MOVING])).values():
        await write(attached_cases.end_move, case)
    moved = await router.read(attached_cases.cases_at, engine.id, [Stage.MOVED, Stage.DISCARDED])
    running = await sync.running_cases(router, engine) if moved else {}
    if moved.keys() & running.keys():
        engine = await sync.sync_services(router, engine, silence=True)
    for case in moved.values():
        if case.stage is Stage.MOVED:
            await write(attached_cases.set_stage, case, Stage.DISCARDED, Stage.MOVED)
        if case.local_id in running:
            with contextlib.suppress(EngineFailure):  # a timer has ended it meanwhile
                await client.send(router, engine, "ib", "cancelCase", caseID=case.local_id)
    return engine
