"""Keys with scopes and models, against what leads to data by another way than its own route."""

import pytest

from testbed.fleet import eventually
from testbed.models import model, net, task
from tests.crossing.permit import call, caller_with, launch, permit

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_key_that_may_not_read_cases_cannot_search_their_data(town):
    await town.upload(permit())
    await launch(town, "Jansen")
    worker, reader = [await caller_with(town, scopes=[one]) for one in ("work", "read")]
    assert (await worker("GET", "/items?task=Check")).json()["items"]
    for query in ("q=jans", "where=name>J"):

        async def is_found(query=query):
            return (await reader("GET", f"/items?{query}")).json().get("items")

        await eventually(is_found)
        refused = await worker("GET", f"/items?{query}")
        assert refused.status_code == 403 and "scope read" in refused.text


async def test_a_key_for_one_model_keeps_its_cases_after_a_move_and_gets_no_other_message(town):
    waits = task("Pay", codelet="Receive", attributes={"message": "paid"})
    await town.upload(model(net("Other", "start > Pay > end", waits)))
    other = await town.launch()
    await town.upload(permit())
    case = await launch(town)
    limited = await caller_with(town, models=["Permit"])
    await town.upload(permit("2.0"))

    assert (await limited("POST", f"/cases/{case}/migrate", {})).is_success
    assert (await limited("GET", f"/cases/{case}/history")).is_success
    sent = await limited("POST", "/messages", {"name": "paid", "data": {"amount": 1}})
    assert sent.json()["state"] == "kept"
    assert (await call(town, "GET", f"/cases/{other}"))["state"] == "running"

    wide = await caller_with(town)
    assert (await wide("POST", "/cases/batch/suspend", {"ids": [str(other)]}, "once")).is_success
    repeat = await limited("POST", "/cases/batch/suspend", {"ids": [str(other)]}, "once")
    assert repeat.status_code == 409
