"""Finds the quotas that tenants have nearly or wholly used, for the dashboard's notices."""

from msgspec import Struct
from sqlalchemy import Connection

from marina.store import overview
from marina.store.tenants import Quotas

_NEARLY = 0.9


class QuotaNotice(Struct, frozen=True):
    tenant: str
    quota: str  # a field of `Quotas`
    used: int
    limit: int
    specification: str = ""

    @property
    def is_reached(self) -> bool:
        return self.used >= self.limit


def quota_notices(
    connection: Connection, tenants: overview.Rows, rates: dict[int, float]
) -> list[QuotaNotice]:
    """Lists the quotas that need attention, those that are reached first. One of 0 always is."""
    notices = []
    for row in tenants:
        quotas = Quotas(**row.settings.get("quotas", {}))
        usage = {
            "storage_bytes": row.storage_bytes,
            "open_cases": row.open_cases,
            "open_cases_per_specification": 0,  # for a quota of 0. The others follow below
            "specifications": row.specifications,
            "requests_per_second": round(rates.get(row.id, 0)),
        }
        notices += [
            QuotaNotice(row.name, quota, used, getattr(quotas, quota))
            for quota, used in usage.items()
            if used >= _NEARLY * getattr(quotas, quota)
        ]
    names = {row.id: row.name for row in tenants}
    only = tenants[0].id if len(tenants) == 1 else 0
    notices += [
        QuotaNotice(names[tenant_id], "open_cases_per_specification", used, limit, uri)
        for tenant_id, uri, used, limit in overview.nearly_full_specifications(
            connection, _NEARLY, only
        )
        if tenant_id in names and limit
    ]
    return sorted(notices, key=lambda one: not one.is_reached)
