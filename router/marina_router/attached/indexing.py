"""Keeps an attached engine's running cases in the search index, by reading their data from it."""

import asyncio
import contextlib
from time import monotonic

from marina.core.kernel.snapshot import RootData
from marina.core.refusals import Refusal
from marina.store import attached_cases
from marina.store.attached_cases import AttachedCase, Stage
from marina.store.attached_engines import AttachedEngine
from marina.store.search_index import Entry, entry_of
from marina_router.attached import client
from marina_router.routing.router import Router, Tenant
from marina_router.yawl_import.connection import EngineFailure

# Timers, and services that still call the engine itself, change a case past Marina.
STALE_SECONDS = 60.0
_CHANGED_AT_ONCE, _STALE_AT_ONCE = 500, 20
_WRITTEN_AT_ONCE = 20


async def entry_for(
    tenant: Tenant, case: AttachedCase, data: str, indexed: int | None = None
) -> Entry:
    spec, root = await tenant.model(case.specification_id), RootData(case.reference, data)
    return await asyncio.to_thread(entry_of, spec, root, 0, indexed)


class CaseIndexer:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._read: dict[str, tuple[float, int]] = {}  # by local id: when, and after which call

    async def catch_up(self, engine: AttachedEngine) -> None:
        """Index the cases that are new or have been called, and then a few of the stalest."""
        idle = await self._router.read(attached_cases.last_calls, engine.id)
        read = self._read = {id: one for id, one in self._read.items() if id in idle}
        changed = [id for id, at in idle.items() if id not in read or read[id][1] != at]
        stale = sorted(
            (id for id in read if monotonic() - read[id][0] > STALE_SECONDS), key=read.__getitem__
        )
        due = list(dict.fromkeys(changed[:_CHANGED_AT_ONCE] + stale[:_STALE_AT_ONCE]))
        with contextlib.suppress(Refusal):  # the next round goes on, and tells if it is down
            for start in range(0, len(due), _WRITTEN_AT_ONCE):
                await self._index(engine, {id: idle[id] for id in due[start:][:_WRITTEN_AT_ONCE]})

    async def _index(self, engine: AttachedEngine, calls: dict[str, int]) -> None:
        router, entries = self._router, {}
        try:
            for case, digest in await router.read(attached_cases.with_digests, engine.id, [*calls]):
                # Noted first, so that a case which cannot be read holds up no other.
                self._read[case.local_id] = monotonic(), calls[case.local_id]
                tenant = await router.tenant(case.tenant_id, even_suspended=True)
                with contextlib.suppress(EngineFailure):  # it has just ended
                    data = await client.ask(
                        router, engine, "ib", "getCaseData", caseID=case.local_id
                    )
                    if (entry := await entry_for(tenant, case, data, digest)).terms is not None:
                        entries[case] = entry
        finally:
            if entries:
                await router.database.write(attached_cases.replace_entries, entries, Stage.RUNNING)
