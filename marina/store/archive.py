"""The file format of backups and exported tenants: gzip, holding a title line and frames.

A frame is four bytes of length and that much MessagePack: one `Header`, any number of `Rows`,
and one `End`. docs/backup.md describes it.
"""

import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import IO, Any

import msgspec
from msgspec import Raw, Struct
from sqlalchemy import JSON, ColumnElement, Connection, TableClause, column, insert, table
from sqlalchemy.exc import DBAPIError

from marina.core.refusals import Cause, Refusal

FORMAT = 2  # in 1, the header's key and a tenant's secrets were not encrypted
_TITLE = re.compile(rb"marina archive ([0-9]{1,9})\n")
_FRAME_BYTES = 512 * 1024  # a frame ends with the row that takes it past this
_FRAME_ROWS = 1000
_LARGEST_FRAME = 256 * 1024 * 1024
_encode = msgspec.msgpack.Encoder().encode

Record = dict[str, Any]


class Kind(StrEnum):
    BACKUP = "backup"
    TENANT = "tenant"


class Header(Struct, tag="header"):
    kind: Kind
    schema: list[str]  # the database's Alembic revisions
    created_at: int
    about: Record  # of a backup's key, or a tenant's own row
    encrypted_key: str = ""  # an age file with the key that unseals the rows' secrets


class Rows(Struct, tag="rows"):
    table: str
    columns: list[str]
    rows: list[Raw]


class End(Struct, tag="end"):
    rows: dict[str, int]


_decode_frame = msgspec.msgpack.Decoder(Header | Rows | End).decode


def damaged(reason: object) -> Refusal:
    return Refusal(Cause.INVALID, f"The archive is damaged or cut short: {reason}")


def too_new(what: str) -> Refusal:
    return Refusal(
        Cause.CONFLICT, f"The archive has {what}, from a newer Marina. Upgrade this one first."
    )


class Writer:
    def __init__(self, file: IO[bytes], header: Header) -> None:
        self.counts: Counter[str] = Counter()
        self._stream = gzip.GzipFile("", "wb", 3, file, mtime=0)
        self._stream.write(b"marina archive %d\n" % FORMAT)
        self._write(header)

    def add(self, name: str, columns: list[str], rows: Iterable[Sequence[Any]]) -> Iterator[int]:
        """Writes a table's rows, and yields the number of rows in each frame."""
        name, columns = str(name), list(map(str, columns))  # SQLAlchemy has its own kind of str
        for frame in _in_frames(rows):
            self._write(Rows(name, columns, frame))
            self.counts[name] += len(frame)
            yield len(frame)

    def finish(self) -> None:
        self._write(End(dict(self.counts)))
        self._stream.close()

    def _write(self, frame: Header | Rows | End) -> None:
        body = _encode(frame)
        self._stream.write(len(body).to_bytes(4) + body)


def _in_frames(rows: Iterable[Sequence[Any]]) -> Iterator[list[Raw]]:
    frame: list[Raw] = []
    size = 0
    for row in rows:
        frame.append(Raw(_encode(tuple(row))))
        size += len(frame[-1])
        if size >= _FRAME_BYTES or len(frame) == _FRAME_ROWS:
            yield frame
            frame, size = [], 0
    if frame:
        yield frame


class Reader:
    """Reads an archive's frames. Iterating raises, at the latest at the end, if it is damaged."""

    def __init__(self, file: IO[bytes], kind: Kind) -> None:
        file.seek(0)
        self._stream = gzip.GzipFile("", "rb", fileobj=file)
        try:
            title = _TITLE.fullmatch(self._stream.readline(30))
        except (gzip.BadGzipFile, EOFError, zlib.error):
            title = None
        if not title:
            raise Refusal(Cause.INVALID, "This is not a Marina archive.")
        self.format = int(title[1])
        if self.format > FORMAT:
            raise too_new(f"format {self.format}")
        header = self._frame()
        if not isinstance(header, Header):
            raise damaged("it has no header.")
        if header.kind is not kind:
            command = "restore" if header.kind is Kind.BACKUP else "tenants import"
            raise Refusal(Cause.INVALID, f"This is a {header.kind} archive. Use marina {command}.")
        self.header = header

    def __iter__(self) -> Iterator[Rows]:
        counts: Counter[str] = Counter()
        while isinstance(frame := self._frame(), Rows):
            counts[frame.table] += len(frame.rows)
            yield frame
        # Reading past the end makes gzip check its sum.
        if frame != End(dict(counts)) or self._read(1):
            raise damaged("its rows do not add up.")

    def _read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise damaged(error) from None

    def _frame(self) -> Header | Rows | End:
        size = min(_LARGEST_FRAME, int.from_bytes(self._read(4)))
        try:
            frame: Header | Rows | End = _decode_frame(self._read(size))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged(error) from None
        return frame


def records_of(frame: Rows, target: TableClause | None) -> list[Record]:
    """Decodes a frame's rows and checks each value's type, which SQLite would not do."""
    if target is None or not set(frame.columns) <= set(target.c.keys()):
        raise too_new(f'a table "{frame.table}" of another shape')
    shape: Any = tuple(_type_of(target.c[name]) for name in frame.columns)
    decode = msgspec.msgpack.Decoder(tuple[shape]).decode
    try:
        return [dict(zip(frame.columns, decode(row), strict=True)) for row in frame.rows]
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(f"in {frame.table}: {error}") from None


def _type_of(one: ColumnElement[Any]) -> Any:
    return Any if isinstance(one.type, JSON) else one.type.python_type | None


def insert_records(connection: Connection, target: TableClause, records: list[Record]) -> None:
    if not records:
        return
    columns = (column(name, _keeping_nulls(target.c[name])) for name in records[0])
    try:
        connection.execute(insert(table(target.name, *columns)), records)
    except DBAPIError as error:
        # Bad data, a broken constraint, or a key too long to index. Anything else is an outage.
        state = getattr(error.orig, "sqlstate", None) or ""
        if state.startswith(("22", "23", "54")) or type(error.orig).__name__ == "IntegrityError":
            reason = str(error.orig).partition("\n")[0]
            raise Refusal(
                Cause.INVALID, f"This database cannot store a row of {target.name}: {reason}"
            ) from None
        raise


def _keeping_nulls(one: Any) -> Any:
    return JSON(none_as_null=one.nullable) if isinstance(one.type, JSON) else one.type
