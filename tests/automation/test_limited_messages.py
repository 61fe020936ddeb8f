"""Messages from a key that is limited to some models."""

import httpx
import pytest
import pytest_asyncio

from testbed.fleet import eventually
from tests.rest.test_limited_keys import launch, two_models

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(loop_scope="module")
async def http():
    async with httpx.AsyncClient(timeout=90, trust_env=False) as client:
        yield client


async def state_of(api, case):
    return (await api.get(f"/cases/{case}"))["state"]


async def test_its_messages_reach_only_its_models_and_hold_up_no_others(any_shared_fleet, http):
    api, key = await two_models((any_shared_fleet, http))
    paid = {"name": "paid", "key": "A", "any_case": True}
    theirs, ours = [await launch(api, name, "A", checked=True) for name in ("Theirs", "Ours")]
    assert (await api.post("/messages", paid, token=key))["cases"] == [ours]
    assert (await api.post("/messages", paid, token=key))["state"] == "kept"
    assert (await api.post("/messages", paid))["cases"] == [theirs]

    theirs, ours = [await launch(api, name, "A", checked=True) for name in ("Theirs", "Ours")]

    async def has_the_kept_one():
        return await state_of(api, ours) == "completed"

    await eventually(has_the_kept_one)
    ours = await launch(api, "Ours", "B", checked=True)
    everyone = {"name": "paid", "broadcast": True}
    assert (await api.post("/messages", everyone, token=key))["cases"] == [ours]
    assert await state_of(api, theirs) == "running"
