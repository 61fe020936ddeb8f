"""A bounded cache of stored specifications, read and ready to run.

A model that is not in it is unpacked from memory, or else from the database. Only a file that has
not been packed by this release is read as XML.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Protocol

from cachetools import LRUCache

from marina.core.model import Specification
from marina.core.reader import read_stored
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import BackgroundTasks
from marina.store.database import Database, DatabaseUnavailable
from marina.store.packed_models import (
    LARGEST_DOCUMENT,
    SMALL_BODY,
    ParsedFile,
    locate_models,
    pack,
    read_packed,
    store_packed,
    unpack,
)
from marina.store.specifications import documents_contain, read_document

_DOCUMENT_BYTES = 64 * 1024 * 1024
_TENANT_BYTES = 96 * 1024 * 1024  # of models in memory, as `ParsedFile` weighs them
_MOST_FILES = 1000
_PACKED_BYTES = 96 * 1024 * 1024
_LOADS_PER_TENANT = 2
_KNOWN_IDS = 200_000
_SCANNED_AT_ONCE = 200
_READ_SECONDS = 60.0
_SMALL_DOCUMENT = 128 * 1024  # read sooner than a sandbox helper starts
_TINY_DOCUMENT = 32 * 1024  # read in less time than a thread would hold the GIL at a stretch


class Runner(Protocol):
    """The signature of `Sandbox.run`."""

    async def __call__(self, function: Any, /, *args: Any, tenant: int, seconds: float) -> Any: ...


class _Files(LRUCache[str, ParsedFile]):
    """Parsed files by digest. A tenant past its share loses its own oldest, and no other's."""

    def __init__(self) -> None:
        super().__init__(_DOCUMENT_BYTES, getsizeof=lambda file: file.size)
        self._weights: dict[int, dict[str, int]] = defaultdict(dict)  # by tenant and digest
        self._loaded_by: dict[str, int] = {}

    def add(self, tenant_id: int, digest: str, file: ParsedFile) -> None:
        if digest in self:  # another tenant has loaded it meanwhile
            return
        own = self._weights[tenant_id]
        while own and sum(own.values()) + file.weight > _TENANT_BYTES:
            del self[next(iter(own))]
        if len(self) >= _MOST_FILES:
            self.popitem()
        self[digest] = file
        own[digest], self._loaded_by[digest] = file.weight, tenant_id

    def __delitem__(self, digest: str) -> None:
        """Drops a file, and breaks its models' cycles, since old cycles are seldom collected."""
        for model in self[digest].models:
            model.cache.clear()
        del self._weights[self._loaded_by.pop(digest)][digest]
        super().__delitem__(digest)


class ModelCache:
    """Caches models by content, so that tenants who load the same file share one."""

    def __init__(
        self, database: Database, run: Runner, packing: BackgroundTasks | None = None
    ) -> None:
        """With `packing`, it stores the packed form of a file that it had to read as XML."""
        self._database = database
        self._packing = packing
        self._packed = LRUCache[str, bytes](_PACKED_BYTES, getsizeof=len)  # by digest
        self._run = run
        self._files = _Files()
        self._loads: dict[int, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_LOADS_PER_TENANT)
        )
        self._places: dict[tuple[int, int], tuple[str, int]] = {}
        self._mentions = LRUCache[tuple[int, str], bool](_KNOWN_IDS)
        self._loading: dict[tuple[int, int], asyncio.Task[Specification]] = {}

    def cached(self, tenant_id: int, specification_id: int) -> Specification | None:
        try:
            digest, position = self._places[tenant_id, specification_id]
            return self._files[digest].models[position]
        except KeyError:
            return None

    def unpacked(self, tenant_id: int, specification_id: int) -> Specification | None:
        """Like `cached`, but it also unpacks a model that is in memory only in that form."""
        digest, position = self._places.get((tenant_id, specification_id), ("", 0))
        file = self._from_memory(tenant_id, digest)
        return file.models[position] if file else None

    async def get(self, tenant_id: int, specification_id: int) -> Specification:
        key = (tenant_id, specification_id)
        return self.unpacked(*key) or await asyncio.shield(self._loader(key))

    def prefetch(self, tenant_id: int, specification_id: int) -> None:
        """Begins to load a model. A failure is left for `get` to find."""
        if not self.unpacked(*(key := (tenant_id, specification_id))):
            self._loader(key).add_done_callback(lambda task: task.cancelled() or task.exception())

    def _loader(self, key: tuple[int, int]) -> asyncio.Task[Specification]:
        if key not in self._loading:
            self._loading[key] = asyncio.create_task(self._load(*key))
            self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
        return self._loading[key]

    async def mentioning(self, text: str, ids: Collection[int]) -> list[int]:
        """Picks the specifications whose files have this text, so that no others need be loaded."""
        known = {id: self._mentions[id, text] for id in ids if (id, text) in self._mentions}
        unknown = [id for id in ids if id not in known]
        for start in range(0, len(unknown), _SCANNED_AT_ONCE):
            some = unknown[start : start + _SCANNED_AT_ONCE]
            known |= (found := await self._database.read(documents_contain, some, text))
            self._mentions.update({(id, text): has for id, has in found.items()})
        return [id for id in ids if known.get(id)]

    def _from_memory(self, tenant_id: int, digest: str) -> ParsedFile | None:
        if file := self._files.get(digest):
            return file
        if (body := self._packed.get(digest)) and (file := unpack(body)):
            self._files.add(tenant_id, digest, file)
        return file

    async def _load(self, tenant_id: int, specification_id: int) -> Specification:
        place = self._places.get((tenant_id, specification_id))
        digest, position = place or await self._locate(tenant_id, specification_id)
        async with self._loads[tenant_id]:
            file = self._from_memory(tenant_id, digest)
            file = file or await self._from_database(tenant_id, specification_id, digest)
        self._files.add(tenant_id, digest, file)
        return file.models[position]

    async def _locate(self, tenant_id: int, specification_id: int) -> tuple[str, int]:
        found = await self._database.read(locate_models, tenant_id, specification_id)
        if specification_id not in found:
            raise Refusal(Cause.NOT_FOUND, "There is no such specification.")
        if len(self._places) >= _KNOWN_IDS:
            self._places.clear()
        for one, (digest, position, body) in found.items():
            self._places[tenant_id, one] = digest, position
            if body:
                self._packed[digest] = body
        return self._places[tenant_id, specification_id]

    async def _from_database(
        self, tenant_id: int, specification_id: int, digest: str
    ) -> ParsedFile:
        body = await self._database.read(read_packed, tenant_id, digest)
        if body and (file := unpack(body)):
            if len(body) <= SMALL_BODY:
                self._packed[digest] = body
            return file
        document = await self._database.read(read_document, specification_id)
        file = ParsedFile.of(document, await self._read(tenant_id, document))
        if self._packing is not None and file.size <= LARGEST_DOCUMENT:
            self._packing.start(self._store(tenant_id, digest, pack(file)))
        return file

    async def _store(self, tenant_id: int, digest: str, body: bytes) -> None:
        with suppress(DatabaseUnavailable):  # the next process that reads the file tries again
            await self._database.write_statement(store_packed, tenant_id, digest, body)

    async def _read(self, tenant_id: int, document: str) -> list[Specification]:
        """Parses a stored document, off the event loop if it is large."""
        if len(document) <= _TINY_DOCUMENT:
            return read_stored(document)
        if len(document) <= _SMALL_DOCUMENT:
            return await asyncio.to_thread(read_stored, document)
        models: list[Specification] = await self._run(
            read_stored, document, tenant=tenant_id, seconds=_READ_SECONDS
        )
        return models
