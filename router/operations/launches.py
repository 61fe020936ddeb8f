"""A launch that is only tried out."""

from engine_api.running import now_ms
from router.router import Router
from router.tenants import Tenant
from workflow.commands import Launch
from workflow.items import Actor
from workflow.kernel import Case, apply
from workflow.model import Specification


async def check_launch(
    router: Router, tenant: Tenant, model: Specification, actor: Actor, command: Launch
) -> None:
    """Refuses what an engine would, by running the first step on a case that is thrown away."""
    await router.sandbox.step(
        lambda world: apply(model, Case(), command, actor, world), now_ms(), tenant.id
    )
