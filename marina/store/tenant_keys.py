"""Each tenant's own key. It is stored sealed, so it outlasts a rotation and goes in an archive."""

from sqlalchemy import Connection, select

from marina.store.schema import string, tenant_table, upsert

tenant_keys = tenant_table("tenant_keys", string("secret"))


def find_tenant_key(connection: Connection, tenant_id: int) -> str:
    return connection.scalar(select(tenant_keys.c.secret).filter_by(tenant_id=tenant_id)) or ""


def add_tenant_key(connection: Connection, tenant_id: int, sealed: str) -> str:
    """Stores a key unless the tenant has one. Returns the one that it then has."""
    row = upsert(connection.dialect.name, tenant_keys).values(tenant_id=tenant_id, secret=sealed)
    connection.execute(row.on_conflict_do_nothing())
    return find_tenant_key(connection, tenant_id)
