"""An engine's cache of its tenants' settings and destinations."""

from collections.abc import Callable

from marina.store.database import Database
from marina.store.tenants import changes_since, read_tenant
from marina_engine.subscriptions import Subscriptions


class TenantCache:
    def __init__(self, database: Database) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._database = database
        self._tenants: dict[int, Subscriptions] = {}
        self._seen = 0

    def cached(self, tenant_id: int, revision: int = 0) -> Subscriptions | None:
        known = self._tenants.get(tenant_id)
        return known if known and known.tenant.revision >= revision else None

    async def get(self, tenant_id: int, revision: int = 0) -> Subscriptions:
        if known := self.cached(tenant_id, revision):
            return known
        # A change that `refresh` passes over while this reads would otherwise be missed for good.
        seen = None
        while seen != self._seen:
            seen = self._seen
            record = await self._database.read(read_tenant, tenant_id)
        if not self.cached(tenant_id, record.revision):
            self._tenants[tenant_id] = Subscriptions(record)
        return self._tenants[tenant_id]

    async def refresh(self) -> None:
        """Reloads changed tenants, for timers and deliveries. Calls name their own revision."""
        self._seen, changed = await self._database.read(changes_since, self._seen)
        for tenant_id in changed.keys() & self._tenants.keys():
            await self.get(tenant_id, changed[tenant_id])
        if changed:
            self.on_change()
