"""The files that case data of type YDocumentType refers to."""

import secrets
from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import (
    Connection,
    delete,
    func,
    insert,
    select,
    update,
)

from marina.store.erased_cases import refuse_erased
from marina.store.schema import DatabaseNow
from marina.store.storage import add_bytes, charge_storage, measure
from marina.store.tables import attachments

LAUNCHING = -1  # in place of a case's number: the launch may have happened, so the file is kept
_UNLAUNCHED_MS = 86_400_000


class Attachment(Struct, frozen=True):
    number: int
    person: str
    name: str
    content: bytes


def add_attachment(connection: Connection, tenant_id: int, file: Attachment, room: int) -> int:
    """Stores a file and returns its id; 0 if the person's files in the case would pass `room`."""
    refuse_erased(connection, tenant_id, file.number)
    mine = attachments.c.tenant_id == tenant_id
    abandoned = (attachments.c.number == 0, attachments.c.added_at < DatabaseNow() - _UNLAUNCHED_MS)
    if freed := measure(connection, attachments, mine, *abandoned):
        connection.execute(delete(attachments).where(mine, *abandoned))
        add_bytes(connection, {tenant_id: -freed})
    theirs = (attachments.c.number == file.number, attachments.c.person == file.person)
    used = connection.scalar(select(func.sum(attachments.c.size)).where(mine, *theirs)) or 0
    if used + len(file.content) > room:
        return 0
    charge_storage(connection, tenant_id, len(file.content))
    new_id = 1 + secrets.randbits(52)
    connection.execute(
        insert(attachments).values(
            tenant_id=tenant_id,
            id=new_id,
            number=file.number,
            person=file.person,
            name=file.name,
            size=len(file.content),
            added_at=DatabaseNow(),
            content=file.content,
        )
    )
    return new_id


def read_attachment(connection: Connection, tenant_id: int, file_id: int) -> Attachment | None:
    query = select(*attachments.c[Attachment.__struct_fields__])
    this = (attachments.c.tenant_id == tenant_id, attachments.c.id == file_id)
    row = connection.execute(query.where(*this)).first()
    return Attachment(*row) if row else None


def bind_attachments(
    connection: Connection, tenant_id: int, person: str, ids: Collection[int], case: int
) -> None:
    connection.execute(
        update(attachments)
        .where(attachments.c.tenant_id == tenant_id, attachments.c.id.in_(ids))
        .where(attachments.c.person == person, attachments.c.number <= 0)
        .values(number=case)
    )
