"""A bounded cache of stored specifications, read and ready to run."""

import asyncio
from collections import defaultdict
from typing import Any, Protocol

from cachetools import LRUCache

from marina.core.model import Specification
from marina.core.reader import read_stored
from marina.core.refusals import Cause, Refusal
from marina.store.database import Database
from marina.store.specifications import locate_documents, read_document

_DOCUMENT_BYTES = 64 * 1024 * 1024
_TENANT_BYTES = 96 * 1024 * 1024  # of models in memory, as `_weight` estimates them
_BYTES_PER_TAG = 320
_LOADS_PER_TENANT = 2
_KNOWN_IDS = 200_000
_READ_SECONDS = 60.0
_SMALL_DOCUMENT = 128 * 1024  # read sooner than a sandbox helper starts
_TINY_DOCUMENT = 32 * 1024  # read in less time than a thread would hold the GIL at a stretch

_File = tuple[int, list[Specification]]  # with the size of its document


class Runner(Protocol):
    """The signature of `Sandbox.run`."""

    async def __call__(self, function: Any, /, *args: Any, tenant: int, seconds: float) -> Any: ...


def _weight(document: str) -> int:
    return len(document) + _BYTES_PER_TAG * document.count("<")


class _Files(LRUCache[str, _File]):
    """Parsed files by digest. A tenant past its share loses its own oldest, and no other's."""

    def __init__(self) -> None:
        super().__init__(_DOCUMENT_BYTES, getsizeof=lambda file: file[0])
        self._weights: dict[int, dict[str, int]] = defaultdict(dict)  # by tenant and digest
        self._loaded_by: dict[str, int] = {}

    def add(self, tenant_id: int, digest: str, document: str, models: list[Specification]) -> None:
        if digest in self:  # another tenant has loaded it meanwhile
            return
        own, weight = self._weights[tenant_id], _weight(document)
        while own and sum(own.values()) + weight > _TENANT_BYTES:
            del self[next(iter(own))]
        self[digest] = len(document), models
        own[digest], self._loaded_by[digest] = weight, tenant_id

    def __delitem__(self, digest: str) -> None:
        """Drops a file, and breaks its models' cycles, since old cycles are seldom collected."""
        for model in self[digest][1]:
            model.cache.clear()
        del self._weights[self._loaded_by.pop(digest)][digest]
        super().__delitem__(digest)


class ModelCache:
    """Caches models by content, so that tenants who load the same file share one."""

    def __init__(self, database: Database, run: Runner) -> None:
        self._database = database
        self._run = run
        self._files = _Files()
        self._loads: dict[int, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_LOADS_PER_TENANT)
        )
        self._places: dict[tuple[int, int], tuple[str, int]] = {}
        self._loading: dict[tuple[int, int], asyncio.Task[Specification]] = {}

    def cached(self, tenant_id: int, specification_id: int) -> Specification | None:
        try:
            digest, position = self._places[tenant_id, specification_id]
            return self._files[digest][1][position]
        except KeyError:
            return None

    async def get(self, tenant_id: int, specification_id: int) -> Specification:
        if model := self.cached(tenant_id, specification_id):
            return model
        key = (tenant_id, specification_id)
        if key not in self._loading:
            self._loading[key] = asyncio.create_task(self._load(*key))
            self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
        return await asyncio.shield(self._loading[key])

    async def _load(self, tenant_id: int, specification_id: int) -> Specification:
        read = self._database.read
        if (place := self._places.get((tenant_id, specification_id))) is None:
            found = await read(locate_documents, tenant_id, specification_id)
            if specification_id not in found:
                raise Refusal(Cause.NOT_FOUND, "There is no such specification.")
            if len(self._places) >= _KNOWN_IDS:
                self._places.clear()
            self._places.update(((tenant_id, one), place) for one, place in found.items())
            place = found[specification_id]
        digest, position = place
        async with self._loads[tenant_id]:
            if file := self._files.get(digest):
                return file[1][position]
            document = await read(read_document, specification_id)
            models = await self._read(tenant_id, document)
        self._files.add(tenant_id, digest, document, models)
        return models[position]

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
