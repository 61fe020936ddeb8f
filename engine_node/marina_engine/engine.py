"""An engine: the only writer of its cases, from one epoch to the next."""

import asyncio
import contextlib
import logging
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakSet

from marina.protocol.link import SECRET_PURPOSE, Link
from marina.protocol.messages import AnyMessage
from marina.runtime.background import now_ms
from marina.runtime.metrics import MetricsRecorder
from marina.runtime.sandbox import Sandbox
from marina.store.commits import StaleEpoch
from marina.store.connect import open_database
from marina.store.database import DatabaseUnavailable
from marina.store.fleet import claim_engine, release_engine
from marina.store.model_cache import ModelCache
from marina.store.secrets import Vault
from marina.store.set_aside import set_aside
from marina_engine.committer import Committer
from marina_engine.context import EpochContext
from marina_engine.crash_marks import CrashMarks
from marina_engine.epoch import Epoch, Extension
from marina_engine.tenant_cache import TenantCache

_RECLAIM_SECONDS = 0.2
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    engine_id: int
    database_url: str
    key: str
    node: str = "local"
    host: str = "127.0.0.1"  # where routers reach it
    folder: Path | None = None  # for what it leaves its next process on this node


class Engine:
    def __init__(self, settings: EngineSettings, extensions: Sequence[Extension] = ()) -> None:
        self.settings = settings
        self.database = open_database(settings.database_url)
        self.serving = asyncio.Event()
        self.epoch: Epoch | None = None
        self._extensions = extensions
        self._sandbox = Sandbox()
        self._models = ModelCache(self.database, self._sandbox.run)
        self._secret = Vault(settings.key).derive(SECRET_PURPOSE)
        self._metrics = MetricsRecorder()
        self._holder = uuid.uuid4().hex
        self._has_claimed = False
        self._marks: CrashMarks | None = None
        self._links: WeakSet[Link] = WeakSet()

    async def run(self) -> None:
        """Serve until cancelled, or until the engine is removed or has another holder."""
        server = await asyncio.get_running_loop().create_server(self._accept, self.settings.host, 0)
        address = f"{self.settings.host}:{server.sockets[0].getsockname()[1]}"
        try:
            while await self._serve_an_epoch(address):
                await asyncio.sleep(_RECLAIM_SECONDS)
        finally:
            server.close()
            with contextlib.suppress(DatabaseUnavailable, TimeoutError):
                async with asyncio.timeout(1):
                    await self.database.write_statement(
                        release_engine, self.settings.engine_id, self._holder
                    )
            await self._sandbox.close()
            await self.database.close()

    async def _serve_an_epoch(self, address: str) -> bool:
        """Serves one epoch, and returns whether to take another, which reloads all state."""
        engine_id, again = self.settings.engine_id, True
        try:
            await self._claim_and_serve(address)
        except* StaleEpoch:
            log.warning("engine %s is removed or has another holder, so this one stops", engine_id)
            again = False
        except* (DatabaseUnavailable, TimeoutError) as errors:
            if self.epoch:
                log.warning("engine %s waits for the database: %s", engine_id, errors.exceptions[0])
        except* Exception:
            log.exception("engine %s reloads", engine_id)
        finally:
            self.serving.clear()
            self.epoch = None
            for link in list(self._links):
                link.close()
        return again

    async def _claim_and_serve(self, address: str) -> None:
        settings, database = self.settings, self.database
        location = {"node": settings.node, "address": address, "pid": os.getpid()}
        claim = await database.write(
            claim_engine, settings.engine_id, self._holder, self._has_claimed, location
        )
        self._has_claimed = True
        open_channel = partial(database.channel, settings.engine_id, claim.epoch)
        with contextlib.closing(await open_channel()) as channel:
            await asyncio.sleep(claim.wait_ms / 1000)
            marks = self._marks = self._marks or await self._take_over_marks()
            shared = (database, self._sandbox, self._models, Committer(channel, open_channel))
            context = EpochContext(settings.engine_id, claim, *shared, TenantCache(database), marks)
            epoch = self.epoch = Epoch(context, self._metrics)
            try:
                await epoch.run(self._extensions, self.serving.set)
            except asyncio.CancelledError:
                # So that a clean stop repeats no announcement.
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(channel.commit(epoch.outbox.final_writes()), 1)
                    await asyncio.wait_for(context.storage.save(), 1)
                raise

    async def _take_over_marks(self) -> CrashMarks:
        engine_id, folder = self.settings.engine_id, self.settings.folder
        marks = CrashMarks(folder and folder / f"engine-{engine_id}.marks")
        marks.read_predecessor()
        for case in marks.culprits:
            log.error("case %s/%s has ended engine %s twice, and is set aside", *case, engine_id)
            await self.database.write(set_aside, engine_id, *case, now_ms())
        marks.begin()
        return marks

    def _accept(self) -> Link:
        link = Link(self._handle, self._secret)
        self._links.add(link)
        return link

    def _handle(self, link: Link, call_id: int, message: AnyMessage) -> None:
        if self.epoch and self.serving.is_set():
            self.epoch.handle(link, call_id, message)
        else:
            link.close()
