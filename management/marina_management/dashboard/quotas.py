"""Finds the quotas that a tenant has nearly or wholly used, for the dashboard's notices."""

from msgspec import Struct

_NEARLY = 0.9


class QuotaNotice(Struct, frozen=True):
    tenant: str
    quota: str  # "storage" or "open cases"
    used: int
    limit: int

    @property
    def is_reached(self) -> bool:
        return self.used >= self.limit


def quota_notices(
    tenant: str, *, storage: tuple[int, int], open_cases: tuple[int, int]
) -> list[QuotaNotice]:
    """Takes what is used of each quota, and its limit."""
    return [
        QuotaNotice(tenant, quota, used, limit)
        for quota, (used, limit) in {"storage": storage, "open cases": open_cases}.items()
        if used and used >= _NEARLY * limit
    ]
