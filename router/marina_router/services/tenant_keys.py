"""Derives the keys that must stay the same after a rotation, and in another deployment."""

from marina.core.caching import cached_async
from marina.store.secrets import Vault
from marina.store.tenant_keys import add_tenant_key, find_tenant_key
from marina_router.routing.router import Tenant


@cached_async
async def _own_vault(tenant: Tenant) -> Vault:
    router = tenant.router
    if not (sealed := await tenant.read(find_tenant_key)):
        # Not random, so that a backup from before its first use leads to the same key.
        first = router.vault.seal(router.vault.derive(f"key of tenant {tenant.id}").hex())
        sealed = await router.database.write(add_tenant_key, tenant.id, first)
    return Vault(router.vault.unseal(sealed))


async def lasting_key(tenant: Tenant, purpose: str) -> bytes:
    return (await _own_vault(tenant)).derive(purpose)
