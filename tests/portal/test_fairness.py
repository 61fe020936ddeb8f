"""What one tenant's callers do to a router must not hold up another's."""

import asyncio
from itertools import combinations

import pytest

from marina.analysis.drawing import draw_net
from marina.core.refusals import Refusal
from marina_router.services.offline.returns import return_bundle
from marina_router.services.portal_logins import identify
from testbed.models import model, net
from testbed.town import PASSWORD, PortalTenant

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_guesses_at_many_names_do_not_hold_up_the_logins_of_another_tenant(town):
    neighbour = await PortalTenant.found(town.fleet)
    await neighbour.enrol("clerk1", "Clerk")
    besieged, quiet = await town.tenant(), await neighbour.tenant()
    for tenant in (besieged, quiet):  # fills the caches
        await identify(tenant, "nobody", "a guess", "")
    guesses = [
        asyncio.create_task(identify(besieged, f"name{n}", "a guess", "")) for n in range(200)
    ]
    await asyncio.wait(guesses, return_when=asyncio.FIRST_COMPLETED)
    assert await identify(quiet, "clerk1", PASSWORD, "")
    waiting = sum(guess.cancel() for guess in guesses)
    await neighbour.close()
    assert waiting > 100


async def test_a_router_goes_on_while_it_reads_a_returned_file(town):
    tenant = await town.tenant()
    returning = asyncio.create_task(return_bundle(tenant, None, b"[]"))
    await asyncio.sleep(0)
    assert not returning.done()
    with pytest.raises(Refusal, match="not a file of offline work"):
        await returning


async def test_a_net_with_few_tasks_and_many_flows_is_drawn_in_the_sandbox(town, monkeypatch):
    flows = [f"T{one} > T{other}" for one, other in combinations(range(16), 2)]
    await town.upload(model(net("Net", "; ".join(["start > T0", *flows, "T15 > end"]))))
    sandbox, jobs = town.fleet.router.sandbox, []
    run = sandbox.run
    monkeypatch.setattr(sandbox, "run", lambda job, *a, **k: jobs.append(job) or run(job, *a, **k))
    (loaded,) = (await town.tenant()).specifications
    assert await (await town.admin()).get(f"/models/{loaded}") == 200
    assert draw_net in jobs
