"""Trial cases of a draft. They run in the sandbox, call nothing, and are stored nowhere."""

from marina.core.model import Specification
from marina.core.simulation.trial import Trial, TrialState, replay
from marina.core.step_context import InZone
from marina_router.routing.router import Tenant
from marina_router.services.editing.drafts import SANDBOX_SECONDS


async def run_trial(
    tenant: Tenant, specs: list[Specification], model: int, trial: Trial
) -> TrialState:
    calendar = tenant.record.settings.calendar
    zoned = InZone(replay, calendar.offset(trial.started_at))
    return await tenant.router.sandbox.run(
        zoned, specs, model, trial, calendar, tenant=tenant.id, seconds=SANDBOX_SECONDS
    )
