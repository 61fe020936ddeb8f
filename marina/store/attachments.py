"""The files that case data of type YDocumentType refers to."""

import secrets
from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import (
    Connection,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from marina.core.automation.codelets import CODELET
from marina.store.erased_cases import refuse_erased
from marina.store.launch_files import LAUNCHED_CASE, SOME_LAUNCH
from marina.store.schema import DatabaseNow
from marina.store.steps import ROW_BYTES
from marina.store.storage import add_bytes, charge_storage
from marina.store.tables import attachments, cases, tenants

_UNLAUNCHED_MS = 86_400_000


_UNLAUNCHED = (
    attachments.c.number <= 0,
    attachments.c.number != SOME_LAUNCH,
    attachments.c.added_at < DatabaseNow() - _UNLAUNCHED_MS,
)


class Attachment(Struct, frozen=True):
    number: int
    person: str
    name: str
    content: bytes


def add_attachment(connection: Connection, tenant_id: int, file: Attachment, room: int) -> int:
    """Stores a file and returns its id; 0 if the person's files in the case would pass `room`."""
    refuse_erased(connection, tenant_id, file.number)
    mine = attachments.c.tenant_id == tenant_id
    expire_unlaunched(connection, tenant_id)
    theirs = (attachments.c.number == file.number, attachments.c.person == file.person)
    used = connection.scalar(select(func.sum(attachments.c.size)).where(mine, *theirs)) or 0
    if used + len(file.content) > room:
        return 0
    charge_storage(connection, tenant_id, len(file.content), file.person == CODELET.holder)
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


def tenants_with_unlaunched(connection: Connection) -> list[int]:
    theirs = exists().where(attachments.c.tenant_id == tenants.c.id, *_UNLAUNCHED)
    return list(connection.scalars(select(tenants.c.id).where(theirs)))


def expire_unlaunched(connection: Connection, tenant_id: int) -> None:
    """Gives day-old files to their case if that was launched after all, and deletes the others."""
    old = (attachments.c.tenant_id == tenant_id, *_UNLAUNCHED)
    if not connection.scalar(select(exists().where(*old))):
        return
    launched = exists().where(cases.c.tenant_id == tenant_id, cases.c.number == LAUNCHED_CASE)
    connection.execute(update(attachments).where(*old, launched).values(number=LAUNCHED_CASE))
    abandoned = delete(attachments).where(*old).returning(attachments.c.size)
    if freed := sum(ROW_BYTES + size for size in connection.scalars(abandoned)):
        add_bytes(connection, {tenant_id: -freed})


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
        .values(number=case, added_at=DatabaseNow())
    )
