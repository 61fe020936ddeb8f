"""The tenants that have agreed to compare their totals for a reference model."""

from sqlalchemy import Connection, delete, insert, select

from marina.store.schema import string, tenant_table, text_key
from marina.store.tables import tenants
from marina.store.tenants import TenantState

# Left out of archives: the consent is to share with the tenants of this deployment.
comparisons = tenant_table(
    "comparisons",
    text_key("reference"),
    string("model"),  # the key that the tenant's variants share
    info={"transient": True},
)


def set_sharing(connection: Connection, tenant_id: int, reference: str, model: str | None) -> None:
    """Opts a tenant in or, without a model, out. Run it under `revise`, one writer at a time."""
    connection.execute(delete(comparisons).filter_by(tenant_id=tenant_id, reference=reference))
    if model is not None:
        row = {"tenant_id": tenant_id, "reference": reference, "model": model}
        connection.execute(insert(comparisons).values(row))


def list_sharing(connection: Connection, reference: str) -> dict[int, tuple[str, str]]:
    """Returns the name and the model of each tenant that has opted in."""
    query = (
        select(tenants.c.id, tenants.c.name, comparisons.c.model)
        .join(comparisons, comparisons.c.tenant_id == tenants.c.id)
        .where(comparisons.c.reference == reference, tenants.c.state != TenantState.REMOVED)
    )
    return {id: (name, model) for id, name, model in connection.execute(query.order_by("name"))}
