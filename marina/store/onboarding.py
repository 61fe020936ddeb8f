"""Creates a tenant with its first API key and YAWL password."""

from msgspec import Struct
from sqlalchemy import Connection

from marina.store.credentials import add_api_key, reset_admin_password
from marina.store.search_index import set_mark
from marina.store.secrets import Vault
from marina.store.tenants import TenantSettings, add_tenant


class NewTenant(Struct, frozen=True):
    id: int
    name: str
    api_key: str
    yawl_password: str


def onboard(connection: Connection, name: str, settings: TenantSettings, vault: Vault) -> NewTenant:
    tenant_id = add_tenant(connection, name, settings)
    set_mark(connection, tenant_id, 0)  # without cases, its search index is complete
    _, api_key = add_api_key(connection, tenant_id, "first key")
    return NewTenant(tenant_id, name, api_key, reset_admin_password(connection, tenant_id, vault))
