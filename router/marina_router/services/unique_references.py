"""Keeps references unique across a model's versions.

Among versions that demand it, the commit does that. Cases on the others have to be looked up.
"""

from marina.core.automation.messages import unique_among
from marina.store.cases import locate_case
from marina.store.unique_references import reference_refusal
from marina_router.routing.router import Tenant


async def is_partly_unique(tenant: Tenant, specification_id: int) -> bool:
    """Whether this version demands unique references, and another that is loaded does not."""
    if key := unique_among(await tenant.model(specification_id)):
        for other in [one.id for one in tenant.specifications.values() if one.key == key]:
            if not unique_among(await tenant.model(other)):
                return True
    return False


async def check_new_reference(
    tenant: Tenant, number: int, specification_id: int, reference: str
) -> None:
    """Refuses a launch whose reference is taken, unless it repeats one that has succeeded."""
    if await is_partly_unique(tenant, specification_id):
        model = await tenant.model(specification_id)
        refusal = await tenant.read(reference_refusal, number, model, reference)
        if refusal and not await tenant.read(locate_case, number):
            raise refusal
