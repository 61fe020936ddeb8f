"""The oldest router's work for attached engines: attaching, syncing, draining and delivering.

While there is none, it costs one query for each change to the deployment.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from time import monotonic
from typing import Any

from sqlalchemy import Connection

from marina.core.refusals import Refusal
from marina.store import attached_cases
from marina.store.attached_announcements import owed_destinations
from marina.store.attached_cases import OPEN, Stage
from marina.store.attached_engines import AttachedEngine, note_attached
from marina.store.fleet import State
from marina_router.attached import attaching, client, draining, sync
from marina_router.attached.deliveries import deliver_forever
from marina_router.attached.indexing import CaseIndexer
from marina_router.delivery.startup_announcements import is_oldest
from marina_router.routing.router import Router
from marina_router.yawl_import.connection import EngineFailure

LOOK_SECONDS = 0.5
SYNC_SECONDS = 2.0
RETRY_SECONDS = 30.0  # after which a case that could not move is tried again
_TIDY_SECONDS = 60.0
_SHARE_OF_TIME = 10  # an engine spends at most a tenth of its time on syncs
_OBSTACLES_SHOWN = 5
_DELIVERIES = 0  # in place of an engine's id
log = logging.getLogger(__name__)


async def keep_up(router: Router) -> None:
    tasks: dict[int, asyncio.Task[None]] = {}
    may_owe = True  # announcements outlive their engine
    try:
        while True:
            with contextlib.suppress(Refusal):  # the database is away
                engines = client.attached_engines(router)
                wanted = set(await engines.current()) - engines.held
                may_owe = bool(wanted) or (may_owe and bool(await router.read(owed_destinations)))
                wanted = wanted | {_DELIVERIES} if may_owe and await is_oldest(router) else set()
                for key in [key for key, task in tasks.items() if key not in wanted or task.done()]:
                    tasks.pop(key).cancel()
                for key in wanted - tasks.keys():
                    work = _Upkeep(router, key).run() if key else deliver_forever(router)
                    tasks[key] = asyncio.create_task(_logged(work))
            await asyncio.sleep(LOOK_SECONDS)
    finally:
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        client.attached_engines(router).http.close()


async def _logged(work: Coroutine[Any, Any, None]) -> None:
    try:
        await work
    except Exception:
        log.exception("work for attached engines failed, and starts again")
        await asyncio.sleep(SYNC_SECONDS)


class _Upkeep:
    def __init__(self, router: Router, engine_id: int) -> None:
        self._router, self._id = router, engine_id
        self._obstacles: dict[str, str] = {}  # by local id
        self._retry_at = self._tidy_at = 0.0
        self._indexer = CaseIndexer(router)
        self._noted: tuple[bool, str] | None = None

    async def run(self) -> None:
        router = self._router
        while engine := (await client.attached_engines(router).current()).get(self._id):
            began = monotonic()
            if engine.state is State.STARTING:
                await self._attach(engine)
                continue
            try:
                await self._note(False, await self._round(engine))
                took = monotonic() - began if engine.state is State.SERVING else 0
                await self._indexer.catch_up(engine)
            except (Refusal, EngineFailure) as failure:
                await self._note(True, str(failure))
                took = 0
            await asyncio.sleep(max(SYNC_SECONDS, _SHARE_OF_TIME * took))

    async def _attach(self, engine: AttachedEngine) -> None:
        try:
            await attaching.attach(self._router, engine)
        except (Refusal, EngineFailure) as failure:
            await self._leave(engine, partial(attached_cases.detach, problem=str(failure)))

    async def _leave(
        self, engine: AttachedEngine, detach: Callable[[Connection, int], int]
    ) -> None:
        engine = (await client.attached_engines(self._router).current()).get(engine.id, engine)
        await attaching.remove_listener(self._router, engine)
        revision = await self._router.database.write(detach, engine.id)
        await client.attached_engines(self._router).current(revision)

    async def _note(self, silent: bool, problem: str) -> None:
        if (silent, problem) != self._noted:
            if problem:
                log.warning("attached engine %s: %s", self._id, problem)
            write = self._router.database.write
            await write(note_attached, self._id, silent=silent, problem=problem)
            self._noted = silent, problem

    async def _round(self, engine: AttachedEngine) -> str:
        """Do one round of work, and return what needs the operator."""
        router = self._router
        engine = await sync.sync_services(router, engine, silence=False)
        engine = await draining.discard_originals(router, engine)
        unknown = await sync.sync_cases(router, engine)
        if monotonic() > self._tidy_at:
            await sync.unload_copies(router, engine)
            self._tidy_at = monotonic() + _TIDY_SECONDS
        problems = [f"Its case {one} has a specification that Marina lacks." for one in unknown]
        if engine.state is State.DRAINING:
            problems += await self._drain(engine, may_end=not unknown)
        else:
            self._obstacles.clear()
        more = len(problems) - _OBSTACLES_SHOWN
        return " ".join(problems[:_OBSTACLES_SHOWN]) + (f" And {more} more." if more > 0 else "")

    async def _drain(self, engine: AttachedEngine, may_end: bool) -> list[str]:
        router = self._router
        left = await router.read(attached_cases.cases_at, engine.id, (*OPEN, Stage.MOVED))
        if not left and may_end:
            await sync.unload_copies(router, engine, everything=True)
            await self._leave(engine, attached_cases.end_drain)
            log.info("attached engine %s is drained", engine.id)
        if monotonic() > self._retry_at:
            self._obstacles, self._retry_at = {}, monotonic() + RETRY_SECONDS
        self._obstacles = {id: why for id, why in self._obstacles.items() if id in left}
        self._obstacles |= await draining.move_cases(router, engine, set(self._obstacles))
        return sorted(self._obstacles.values())
