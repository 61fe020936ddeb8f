import pytest
from sqlalchemy import update

from marina.store import fleet
from marina.store.tables import tenants
from marina.store.tenants import TenantState, revise
from testbed.fleet import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def status_with(api, token, via=0):
    return (await api.send("GET", "/me", token=token, via=via)).status_code


async def test_a_revoked_key_is_refused_at_once_by_every_router(api):
    key = await api.post("/keys", {"name": "billing"})
    assert [await status_with(api, key["key"], via) for via in (0, 1)] == [200, 200]
    assert key["key"] not in (await api.send("GET", "/keys")).text
    await api.call("DELETE", f"/keys/{key['id']}")
    assert [await status_with(api, key["key"], via) for via in (1, 0)] == [401, 401]


async def test_a_rotated_key_lasts_for_its_grace_period(api):
    old = await api.post("/keys", {"name": "reports", "read_only": True})
    new = await api.post(f"/keys/{old['id']}/rotate", {"grace_seconds": 3600})
    assert (new["name"], new["read_only"]) == ("reports", True)
    assert [await status_with(api, key["key"]) for key in (old, new)] == [200, 200]
    await api.post(f"/keys/{old['id']}/rotate", {"grace_seconds": 0.3})

    async def has_expired():
        return await status_with(api, old["key"]) == 401

    await eventually(has_expired)
    await api.post(f"/keys/{new['id']}/rotate")
    assert await status_with(api, new["key"], via=1) == 401


async def test_a_tenant_cannot_lock_itself_out(api):
    await api.post("/keys", {"name": "reports", "read_only": True})
    await api.call("DELETE", f"/keys/{(await api.get('/me'))['key']['id']}", status=409)


@pytest.mark.parametrize(
    ("state", "status"), [(TenantState.SUSPENDED, 403), (TenantState.REMOVED, 401)]
)
async def test_the_keys_of_a_tenant_that_is_not_active_do_nothing(api, state, status):
    def set_state(connection):
        connection.execute(update(tenants).where(tenants.c.id == api.tenant.id).values(state=state))
        return revise(connection, api.tenant.id)

    database = api.fleet.database
    await fleet.until_routers_have_seen(database, await database.write(set_state))
    await api.get("/cases", status)
