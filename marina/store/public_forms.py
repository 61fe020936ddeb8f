"""The launch forms that are open to the public, and the receipts of those who sent them."""

from collections.abc import Collection

from msgspec import Struct, structs
from sqlalchemy import Connection, Index, delete, func, insert, select, update

from marina.store.schema import fetch_all, number, string, tenant_table, text_key, upsert
from marina.store.storage import read_storage
from marina.store.tables import admissions, attachments
from marina.store.tenants import WHOLE_TENANT, read_tenant

HOUR_MS = 3_600_000
PUBLIC_SHARE = 0.8  # of each quota; the rest is kept for staff

public_forms = tenant_table(
    "public_forms",
    text_key("model"),
    string("name"),
    number("per_hour"),
    number("megabytes"),
    number("hour"),  # since 1970; the two counts are of this hour
    number("cases"),
    number("file_bytes"),
)

receipts = tenant_table(
    "receipts",
    text_key("digest"),
    number("number"),
    string("fingerprint"),
    Index("receipts_by_case", "tenant_id", "number"),
)


class PublicForm(Struct, frozen=True):
    model: str  # a specification's key, so the form is always that of the newest version
    name: str  # in its address
    per_hour: int
    megabytes: int  # of files, for one case


class Receipt(Struct, frozen=True):
    number: int
    fingerprint: str  # of what was sent


def list_forms(connection: Connection, tenant_id: int) -> list[PublicForm]:
    query = select(public_forms).filter_by(tenant_id=tenant_id).order_by(public_forms.c.name)
    return fetch_all(connection, PublicForm, query)


def put_form(connection: Connection, tenant_id: int, form: PublicForm) -> PublicForm:
    """Opens a form under a name that is free, or changes the limits of an open one."""
    names = {one.model: one.name for one in list_forms(connection, tenant_id)}
    if form.model in names:
        this = update(public_forms).filter_by(tenant_id=tenant_id, model=form.model)
        connection.execute(this.values(per_hour=form.per_hour, megabytes=form.megabytes))
        return structs.replace(form, name=names[form.model])
    choices = (form.name, *(f"{form.name}-{n}" for n in range(2, len(names) + 2)))
    form = structs.replace(form, name=next(one for one in choices if one not in names.values()))
    connection.execute(insert(public_forms).values(tenant_id=tenant_id, **structs.asdict(form)))
    return form


def delete_form(connection: Connection, tenant_id: int, model: str) -> None:
    connection.execute(delete(public_forms).filter_by(tenant_id=tenant_id, model=model))


def count_use(
    connection: Connection, tenant_id: int, model: str, now: int, cases: int, file_bytes: int
) -> bool:
    """Counts cases and uploads against the form's hour. Returns False if they do not fit."""
    column, hour = public_forms.c, now // HOUR_MS
    this = update(public_forms).filter_by(tenant_id=tenant_id, model=model)
    connection.execute(this.where(column.hour < hour).values(hour=hour, cases=0, file_bytes=0))
    totals = {"cases": column.cases + cases, "file_bytes": column.file_bytes + file_bytes}
    fitting = this.where(
        totals["cases"] <= column.per_hour,
        totals["file_bytes"] <= column.per_hour * column.megabytes * 2**20,
    )
    return bool(connection.execute(fitting.values(totals)).rowcount)


def has_room(connection: Connection, tenant_id: int, specification_id: int, size: int) -> bool:
    """Whether the tenant's storage and open cases are within the public's share of the quotas."""
    quota = read_tenant(connection, tenant_id).settings.quotas.storage_bytes
    stored = read_storage(connection, [tenant_id]).get(tenant_id, 0)
    counts = select(admissions.c.open_cases, admissions.c.ceiling).filter_by(tenant_id=tenant_id)
    counts = counts.where(admissions.c.specification_id.in_((WHOLE_TENANT, specification_id)))
    wanted = [(count + 1, ceiling) for count, ceiling in connection.execute(counts)]
    return all(used <= most * PUBLIC_SHARE for used, most in (*wanted, (stored + size, quota)))


def measure_files(
    connection: Connection, tenant_id: int, sender: str, ids: Collection[int]
) -> tuple[int, int]:
    """Returns how many of these files the sender has uploaded, and their bytes."""
    query = select(func.count(), func.sum(attachments.c.size)).where(
        attachments.c.tenant_id == tenant_id,
        attachments.c.id.in_(ids),
        attachments.c.person == sender,
    )
    count, size = connection.execute(query).one()
    return count, int(size or 0)


def add_receipt(connection: Connection, tenant_id: int, digest: str, receipt: Receipt) -> None:
    row = {"tenant_id": tenant_id, "digest": digest, **structs.asdict(receipt)}
    connection.execute(
        upsert(connection.dialect.name, receipts).values(row).on_conflict_do_nothing()
    )


def find_receipt(connection: Connection, tenant_id: int, digest: str) -> Receipt | None:
    query = select(receipts).filter_by(tenant_id=tenant_id, digest=digest)
    return next(iter(fetch_all(connection, Receipt, query)), None)
