"""Lists incidents for an operator. Their messages may quote case data, so tenants are told."""

import contextlib

from marina.runtime.background import now_ms
from marina.schemas.management.fields import Page
from marina.schemas.management.monitoring import Incident
from marina.store import audit
from marina.store.database import DiskFull
from marina_management.context import ManagementContext
from marina_management.services import views


async def list_incidents(
    management: ManagementContext, actor: str, tenant: str, after: str, limit: int
) -> Page[Incident]:
    page = await management.database.read(views.incidents, tenant, after, limit)
    looks, caller = {}, audit.operator(actor)
    for tenant_id, number in {(one.tenant_id, one.number) for one in page.items}:
        look = audit.new_entry(
            tenant_id, "incident.view", kind=audit.Kind.LOOK, case=number, caller=caller
        )
        look.at = look.last_at = now_ms()
        looks[tenant_id, audit.fold_of(look)] = look
    if looks:
        with contextlib.suppress(DiskFull):  # then an operator needs this page most
            await management.database.write(audit.fold_entries, looks)
    return page
