"""Large texts in a case's history, stored once however many events repeat them.

A text is cut into chunks at boundaries that its content decides, so that a change alters only the
chunks around it. Each row of `texts` is one chunk or one text's list of chunks, under its digest.
In an event, a NUL and that digest stand in the text's place.
"""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from hashlib import sha256
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace
from pyfastcdc import FastCDC
from sqlalchemy import Connection, select

from marina.store.tables import texts

Value = TypeVar("Value")

LARGE_TEXT = 1024  # characters
_REFERENCE = "\0"
# The first byte of a row says what follows.
_CHUNK, _LIST = b"\x01", b"\x02"
_DIGEST_BYTES = 16
_DIGESTS_PER_QUERY = 1000
_REMEMBERED = 20_000  # digests per case. One that is forgotten is written again, to no effect.
_cut = FastCDC(8192, max_size=32768).cut_buf
_TEXT_FIELDS = frozenset({"data", "output", "previous", "draft", "text"})
_NESTING_FIELDS = frozenset({"item", "items", "nets"})


class TextWriter:
    """Takes the large texts out of one step, and collects the rows that its case still lacks."""

    def __init__(self, stored: set[bytes]) -> None:
        """Takes the digests that the case is known to have, and adds the new ones to them."""
        if len(stored) > _REMEMBERED:
            stored.clear()
        self.rows: list[tuple[bytes, bytes]] = []
        self.size = 0  # of all texts taken out, repeats included
        self._stored = stored
        self._references: dict[str, str] = {}

    def prepare(self, value: object) -> None:
        """Does the costly part of `without_texts` ahead of it."""
        size = self.size
        self.without_texts(value)
        self.size = size

    def without_texts(self, value: Value) -> Value:
        return map_texts(value, self._reference)

    def _reference(self, text: str) -> str:
        if len(text) < LARGE_TEXT and not text.startswith(_REFERENCE):
            return text
        self.size += len(text)
        if text not in self._references:
            self._references[text] = _REFERENCE + self._store(text.encode()).hex()
        return self._references[text]

    def _store(self, content: bytes) -> bytes:
        digest = _digest(content)
        if digest not in self._stored:
            chunks = [(_digest(chunk.data), chunk.data) for chunk in _cut(content)]
            for own, chunk in chunks:
                self._add(own, _CHUNK, chunk)
            # A text of one chunk has that chunk's digest, so this then adds nothing.
            self._add(digest, _LIST, b"".join(own for own, _ in chunks))
        return digest

    def _add(self, digest: bytes, kind: bytes, body: bytes | memoryview) -> None:
        if digest not in self._stored:
            self._stored.add(digest)
            self.rows.append((digest, kind + body))


def _digest(content: bytes | memoryview) -> bytes:
    return sha256(content).digest()[:_DIGEST_BYTES]


def stored_digests(connection: Connection, tenant_id: int, number: int) -> set[bytes]:
    query = select(texts.c.digest).where(texts.c.tenant_id == tenant_id, texts.c.number == number)
    return set(connection.scalars(query.limit(_REMEMBERED // 2)))


def with_texts(connection: Connection, tenant_id: int, number: int, value: Value) -> Value:
    """Puts back what a `TextWriter` took out. Equal texts are one string in memory."""
    wanted: dict[str, bytes] = {}

    def note(text: str) -> str:
        if text.startswith(_REFERENCE):
            wanted[text] = bytes.fromhex(text[1:])
        return text

    map_texts(value, note)
    bodies = _read_rows(connection, tenant_id, number, wanted.values())
    chunks = {reference: _chunks_of(digest, bodies[digest]) for reference, digest in wanted.items()}
    further = {digest for listed in chunks.values() for digest in listed} - bodies.keys()
    bodies |= _read_rows(connection, tenant_id, number, further)
    found = {
        reference: b"".join(memoryview(bodies[digest])[1:] for digest in listed).decode()
        for reference, listed in chunks.items()
    }
    return map_texts(value, lambda text: found.get(text, text))


def with_empty_texts(value: Value) -> Value:
    return map_texts(value, lambda text: "" if text.startswith(_REFERENCE) else text)


def _chunks_of(digest: bytes, body: bytes) -> list[bytes]:
    if body.startswith(_CHUNK):
        return [digest]
    return [body[at : at + _DIGEST_BYTES] for at in range(1, len(body), _DIGEST_BYTES)]


def _read_rows(
    connection: Connection, tenant_id: int, number: int, digests: Collection[bytes]
) -> dict[bytes, bytes]:
    query = select(texts.c.digest, texts.c.body)
    query = query.where(texts.c.tenant_id == tenant_id, texts.c.number == number)
    listed = list(digests)
    found: dict[bytes, bytes] = {}
    for at in range(0, len(listed), _DIGESTS_PER_QUERY):
        these = texts.c.digest.in_(listed[at : at + _DIGESTS_PER_QUERY])
        found |= dict(connection.execute(query.where(these)).all())
    return found


def map_texts(value: Value, change: Callable[[str], str]) -> Value:
    """Copies events or a reply, with `change` applied to each document in them."""
    if isinstance(value, list):
        return cast(Value, [map_texts(one, change) for one in value])
    if not isinstance(value, Struct):
        return value
    changes = {}
    for name in _fields_with_texts(type(value)):
        if old := getattr(value, name):
            new = change(old) if name in _TEXT_FIELDS else map_texts(old, change)
            if new is not old:
                changes[name] = new
    return replace(value, **changes) if changes else value


@cache
def _fields_with_texts(kind: type[Struct]) -> Iterable[str]:
    return (_TEXT_FIELDS | _NESTING_FIELDS).intersection(kind.__struct_fields__)
