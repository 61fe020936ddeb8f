"""The mail that a demo without an SMTP server keeps, in place of sending it."""

from msgspec import Struct, structs
from sqlalchemy import Connection, Index, delete, insert, select

from marina.store.erased_cases import refuse_erased
from marina.store.schema import blob, fetch_all, number, string, tenant_table, text_key

MOST_KEPT = 100

kept_mail = tenant_table(
    "kept_mail",
    text_key("id"),
    number("number"),  # 0 for mail to staff, which holds no case data
    number("at"),
    string("recipients"),
    string("subject"),
    blob("content"),
    Index("kept_mail_by_case", "tenant_id", "number"),
)


class KeptMail(Struct, frozen=True):
    id: str
    number: int
    at: int
    recipients: str
    subject: str


def keep_mail(connection: Connection, tenant_id: int, mail: KeptMail, content: bytes) -> None:
    """Stores a mail in place of any with its id, and deletes all but the newest."""
    refuse_erased(connection, tenant_id, mail.number)
    theirs = delete(kept_mail).filter_by(tenant_id=tenant_id)
    connection.execute(theirs.filter_by(id=mail.id))
    newest = [one.id for one in list_mail(connection, tenant_id)[: MOST_KEPT - 1]]
    connection.execute(theirs.where(kept_mail.c.id.not_in(newest)))
    row = {"tenant_id": tenant_id, "content": content, **structs.asdict(mail)}
    connection.execute(insert(kept_mail), row)


def list_mail(connection: Connection, tenant_id: int) -> list[KeptMail]:
    query = select(*kept_mail.c[KeptMail.__struct_fields__]).filter_by(tenant_id=tenant_id)
    return fetch_all(connection, KeptMail, query.order_by(kept_mail.c.at.desc()))


def read_mail(connection: Connection, tenant_id: int, mail_id: str) -> bytes | None:
    query = select(kept_mail.c.content).filter_by(tenant_id=tenant_id, id=mail_id)
    content: bytes | None = connection.scalar(query)
    return content
