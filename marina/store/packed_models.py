"""Files' models as the reader made them, which load ten times quicker than their XML.

This is only a cache. A row counts for the code that wrote it, and the document is read otherwise.
"""

import hashlib
import io
import pickle
import zlib
from enum import Enum, EnumType
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Insert,
    LargeBinary,
    Text,
    and_,
    bindparam,
    func,
    literal,
    select,
)

from marina import core
from marina.core import model
from marina.store.schema import blob, tenant_table, text_key, upsert
from marina.store.tables import specifications, tenants
from marina.store.tenants import TenantState

LARGEST_DOCUMENT = 1024 * 1024  # packing a larger one would hold up the event loop
SMALL_BODY = 16 * 1024  # of a file of about 100 KB
_BYTES_PER_TAG = 320
_NEIGHBOURS = 100

packed_models = tenant_table(
    "packed_models",
    text_key("digest"),  # of the document
    Column("reader", Text, nullable=False),
    blob("body"),
    info={"transient": True},
)


def _source_digest() -> str:
    """Names the code that reads models, so that no change to it needs a new version number."""
    sources = sorted(Path(core.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, [*sources, Path(__file__)]))).hexdigest()


READER = _source_digest()  # at once, since an upgrade may replace the files of a running process


class ParsedFile(NamedTuple):
    size: int  # of its document
    weight: int  # an estimate of its bytes in memory
    models: list[model.Specification]

    @classmethod
    def of(cls, document: str, models: list[model.Specification]) -> "ParsedFile":
        return cls(len(document), len(document) + _BYTES_PER_TAG * document.count("<"), models)


class _ModelUnpickler(pickle.Unpickler):
    """Makes only the model's own classes, so that a row cannot name a function to call."""

    def find_class(self, module: str, name: str) -> Any:
        found = getattr(model, name, None) if module == model.__name__ else None
        if not isinstance(found, type) or found.__module__ != module:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of a model")
        return found


def _by_value(member: Enum) -> tuple[EnumType, tuple[object]]:
    """Pickles a member by its value. Python 3.11.2 names `getattr`, which is refused above."""
    return type(member), (member.value,)


_ENUMS = [kind for kind in vars(model).values() if isinstance(kind, EnumType)]


def pack(file: ParsedFile) -> bytes:
    pickler = pickle.Pickler(body := io.BytesIO(), protocol=5)
    pickler.dispatch_table = dict.fromkeys(_ENUMS, _by_value)
    pickler.dump(tuple(file))
    return zlib.compress(body.getvalue())


def unpack(body: bytes) -> ParsedFile | None:
    """Returns None for a damaged row."""
    try:
        return ParsedFile(*_ModelUnpickler(io.BytesIO(zlib.decompress(body))).load())
    except (zlib.error, pickle.UnpicklingError):
        return None


_TENANT, _WANTED = bindparam("tenant", type_=BigInteger), bindparam("wanted", type_=BigInteger)
_CURRENT = and_(packed_models.c.tenant_id == _TENANT, packed_models.c.reader == READER)
_BODY = select(packed_models.c.body).where(_CURRENT, packed_models.c.digest == bindparam("file"))
_SMALL = and_(
    packed_models.c.digest == specifications.c.digest,
    func.length(packed_models.c.body) <= SMALL_BODY,
)
_PLACES = (
    select(*specifications.c["id", "digest", "position"], packed_models.c.body)
    .outerjoin_from(specifications, packed_models, _CURRENT & _SMALL)
    .where(specifications.c.tenant_id == _TENANT)
    .where((specifications.c.id == _WANTED) | (specifications.c.unloaded_at == 0))
    .order_by(specifications.c.id != _WANTED)
    .limit(_NEIGHBOURS)
)


def locate_models(
    connection: Connection, tenant_id: int, specification_id: int
) -> dict[int, tuple[str, int, bytes | None]]:
    """Finds a specification, and others of its tenant that may be needed soon.

    Each has its file's digest, its position there, and the packed file if that is small.
    """
    rows = connection.execute(_PLACES, {"tenant": tenant_id, "wanted": specification_id})
    return {row.id: (row.digest, row.position, row.body) for row in rows}


def read_packed(connection: Connection, tenant_id: int, digest: str) -> bytes | None:
    body: bytes | None = connection.scalar(_BODY, {"tenant": tenant_id, "file": digest})
    return body


def store_packed(connection: Connection, tenant_id: int, digest: str, body: bytes) -> None:
    """Stores a packed file in one statement, unless its tenant has been removed."""
    row = {"tenant": tenant_id, "file": digest, "packed": body}
    connection.execute(_store(connection.dialect.name), row)


@cache
def _store(dialect: str) -> Insert:
    given = bindparam("file", type_=Text), literal(READER), bindparam("packed", type_=LargeBinary)
    row = select(tenants.c.id, *given)
    row = row.where(tenants.c.id == _TENANT, tenants.c.state != TenantState.REMOVED)
    first = upsert(dialect, packed_models).from_select(list(packed_models.c), row)
    again = {"reader": first.excluded.reader, "body": first.excluded.body}
    return first.on_conflict_do_update(index_elements=packed_models.primary_key, set_=again)
