"""Gives a template the values that a case has besides its variables."""

from marina.core.model import Values
from marina.core.templates import BUILT_IN, Filler
from marina.runtime.background import now_ms
from marina_router.routing.router import Tenant


def filler_for(tenant: Tenant, number: int, reference: str, values: Values) -> Filler:
    today = tenant.record.settings.calendar.local(now_ms()).date().isoformat()
    return Filler(values, dict(zip(BUILT_IN, (str(number), reference, today), strict=True)))


def brand_of(tenant: Tenant) -> str:
    return tenant.record.settings.title or tenant.name.capitalize()
