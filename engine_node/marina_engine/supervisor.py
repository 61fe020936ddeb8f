"""Runs the engines that are assigned to this node, with or without management.

An engine whose process is gone is taken up at once by a spare actor. One that has gone silent, or
that most routers cannot reach, is replaced only after a while, and after twice as long each time,
because an overloaded machine looks the same. Its old actor is left to find out by itself that its
epoch is over.
"""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import monotonic

from marina.runtime.backoff import backoff
from marina.runtime.failure_detector import FailureDetector
from marina.store.connect import open_database
from marina.store.fleet import (
    ENGINE_LEASE_MS,
    EngineRecord,
    list_engines,
    release_dead_engine,
    unreachable_engines,
)
from marina.store.fleet_events import EventKind, FleetEventWriter
from marina.store.nodes import record_hosting_heartbeat
from marina.store.polling import poll_forever
from marina_engine.actor import ActorHandle
from marina_engine.engine import EngineSettings

_POLL_SECONDS = 0.25
_HEARTBEAT_SECONDS = 1.0
_SILENCE_SECONDS = (2.5, 40)  # allowed beyond the engine's lease, at first and at most
_STABLE_SECONDS = 60  # an engine that has run this long begins with a clean record
_LINGER_SECONDS = 120
_STUCK_SECONDS = 20
_AFTER_FAILURE_SECONDS = 5
_STOP_SECONDS = 3
_MOST_SPARES = 8
log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Running:
    actor: ActorHandle
    since: float = field(default_factory=monotonic)


class EngineSupervisor:
    def __init__(self, settings: EngineSettings, start_actor: Callable[[], ActorHandle]) -> None:
        """Takes the settings that all engines of this node share; their id is filled in."""
        self._settings = settings
        self._start_actor = start_actor
        self._database = open_database(settings.database_url)
        self._events = FleetEventWriter(self._database)
        self._running: dict[int, _Running] = {}
        self._replaced: list[_Running] = []
        self._spares: list[ActorHandle] = []
        self._starting: dict[asyncio.Future[ActorHandle], float] = {}
        self._detector: FailureDetector[_Running] = FailureDetector()
        self._replacements: Counter[int] = Counter()
        self._heartbeat_at = self._failed_at = -math.inf

    async def run(self) -> None:
        """Supervises until cancelled. The engines then serve on."""
        await poll_forever(
            self._reconcile, _POLL_SECONDS, lambda: self._detector.reset(ENGINE_LEASE_MS / 1000)
        )

    def has_engines(self) -> bool:
        return not all(one.actor.is_dead() for one in self._running.values())

    async def until_taken_over(self) -> None:
        while self.has_engines():
            await asyncio.sleep(_POLL_SECONDS)

    async def stop(self) -> None:
        for one in self._running.values():
            one.actor.ask_to_stop()
        until = monotonic() + _STOP_SECONDS
        while monotonic() < until and self.has_engines():
            await asyncio.sleep(0.05)

    async def _reconcile(self) -> None:
        fleet, unreachable = await self._database.read(
            lambda connection: (list_engines(connection), unreachable_engines(connection))
        )
        mine = {one.id: one for one in fleet if one.node == self._settings.node}
        self._prune(mine)
        await self._release_dead(mine)
        self._replace_silent(mine, unreachable)
        waiting = [engine_id for engine_id in mine if engine_id not in self._running]
        while waiting and self._spares:
            self._start(waiting.pop(0))
        if monotonic() < self._failed_at + _AFTER_FAILURE_SECONDS:
            return  # and without a heartbeat, so that the controller sends engines elsewhere
        for _ in range(self._spares_wanted(fleet, waiting) - len(self._starting)):
            self._starting[asyncio.ensure_future(asyncio.to_thread(self._start_actor))] = (
                monotonic()
            )
        stuck = any(monotonic() - since > _STUCK_SECONDS for since in self._starting.values())
        if not stuck and monotonic() - self._heartbeat_at > _HEARTBEAT_SECONDS:
            await self._database.write_statement(record_hosting_heartbeat, self._settings.node)
            self._heartbeat_at = monotonic()

    def _prune(self, mine: dict[int, EngineRecord]) -> None:
        for started in [one for one in self._starting if one.done()]:
            del self._starting[started]
            try:
                self._spares.append(started.result())
            except ChildProcessError:
                log.exception("an actor died before it was ready")
                self._failed_at = monotonic()
        self._spares = [spare for spare in self._spares if not spare.is_dead()]
        for engine_id in self._running.keys() - mine.keys():  # it serves until its successor does
            self._replaced.append(_Running(self._running.pop(engine_id).actor))
        for old in list(self._replaced):
            if old.actor.is_dead() or monotonic() - old.since > _LINGER_SECONDS:
                old.actor.kill()
                self._replaced.remove(old)

    async def _release_dead(self, mine: dict[int, EngineRecord]) -> None:
        for engine_id, running in list(self._running.items()):
            if running.actor.is_dead():
                log.warning("engine %s has ended, and starts again", engine_id)
                if mine[engine_id].pid == running.actor.pid:
                    address = mine[engine_id].address
                    await self._database.write_statement(release_dead_engine, engine_id, address)
                del self._running[engine_id]
                message = f"Process {running.actor.pid} ended, and another takes its place."
                self._events.record(f"engine/{engine_id}", EventKind.CRASHED, message)

    def _replace_silent(self, mine: dict[int, EngineRecord], unreachable: set[str]) -> None:
        running = self._running
        overdue = self._detector.observe(
            running[engine_id]
            for engine_id in running
            if _is_silent(mine[engine_id]) or mine[engine_id].address in unreachable
        )
        for engine_id, one in list(running.items()):
            if one not in overdue and monotonic() - one.since > _STABLE_SECONDS:
                del self._replacements[engine_id]
            if overdue.get(one, 0) > backoff(self._replacements[engine_id] + 1, *_SILENCE_SECONDS):
                fault = "is silent" if _is_silent(mine[engine_id]) else "cannot be reached"
                log.warning("engine %s %s, and is replaced", engine_id, fault)
                kind = EventKind.FROZEN if _is_silent(mine[engine_id]) else EventKind.UNREACHABLE
                message = f"Process {one.actor.pid} {fault}, and is replaced."
                self._events.record(f"engine/{engine_id}", kind, message)
                self._replacements[engine_id] += 1
                self._replaced.append(_Running(running.pop(engine_id).actor))

    def _start(self, engine_id: int) -> None:
        actor = self._spares.pop()
        actor.serve(replace(self._settings, engine_id=engine_id))
        self._running[engine_id] = _Running(actor)
        log.info("engine %s starts as process %s", engine_id, actor.pid)

    def _spares_wanted(self, fleet: list[EngineRecord], waiting: list[int]) -> int:
        """Counts the actors to start: one spare, or one per engine that may come here."""
        if waiting:
            return len(waiting)
        silent = [one for one in fleet if _is_silent(one)]
        if any(one.id in self._running for one in silent):
            return 0  # starting an actor would take the processor from an engine that is starting
        return min(max(1, len(silent)), _MOST_SPARES) - len(self._spares)


def _is_silent(engine: EngineRecord) -> bool:
    return engine.silent_ms > ENGINE_LEASE_MS
