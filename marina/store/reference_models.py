"""The reference models that the operator publishes, and what each tenant last chose for them."""

from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select

from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.store.schema import (
    DatabaseNow,
    define_table,
    fetch_all,
    json_value,
    number,
    string,
    tenant_table,
    text_key,
)

reference_models = define_table(
    "reference_models",
    text_key("name"),
    string("title"),
    string("documentation"),
    string("version"),
    number("published_at"),
    string("document"),
)
configurations = tenant_table(
    "configurations",
    text_key("reference"),
    json_value("choices"),
)

NAME = "^[a-z0-9][a-z0-9_-]{0,62}$"


class ReferenceModelRecord(Struct, frozen=True):
    name: str
    title: str
    documentation: str
    version: str
    published_at: int


_REFERENCE = select(*reference_models.c[ReferenceModelRecord.__struct_fields__])


def no_such_reference(name: str) -> Refusal:
    return Refusal(Cause.NOT_FOUND, f"There is no reference model {name!r}.")


def list_references(connection: Connection) -> list[ReferenceModelRecord]:
    return fetch_all(connection, ReferenceModelRecord, _REFERENCE.order_by(reference_models.c.name))


def find_reference(connection: Connection, name: str) -> tuple[ReferenceModelRecord, str]:
    """Returns a reference model with its file."""
    query = select(reference_models).where(reference_models.c.name == name)
    if row := connection.execute(query).first():
        return msgspec.convert(row, ReferenceModelRecord, from_attributes=True), row.document
    raise no_such_reference(name)


def publish_reference(
    connection: Connection, name: str, document: str, model: Specification
) -> ReferenceModelRecord:
    """Adds or replaces a reference model. Tenants' specifications are copies, and stay."""
    connection.execute(delete(reference_models).where(reference_models.c.name == name))
    connection.execute(
        insert(reference_models).values(
            name=name,
            title=model.name or model.title or model.uri,
            documentation=model.documentation,
            version=model.version,
            published_at=DatabaseNow(),
            document=document,
        )
    )
    return find_reference(connection, name)[0]


def withdraw_reference(connection: Connection, name: str) -> None:
    if not connection.execute(delete(reference_models).filter_by(name=name)).rowcount:
        raise no_such_reference(name)


def read_choices(connection: Connection, tenant_id: int) -> dict[str, Any]:
    """Returns a tenant's last choices, by reference model."""
    query = select(configurations).where(configurations.c.tenant_id == tenant_id)
    return {row.reference: row.choices for row in connection.execute(query)}


def write_choices(connection: Connection, tenant_id: int, name: str, choices: Any) -> None:
    """Stores a tenant's choices. Call `revise` first, so that there is one writer at a time."""
    connection.execute(delete(configurations).filter_by(tenant_id=tenant_id, reference=name))
    row = {"tenant_id": tenant_id, "reference": name, "choices": choices}
    connection.execute(insert(configurations).values(row))
