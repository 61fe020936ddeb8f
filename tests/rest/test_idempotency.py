import asyncio

import pytest
from sqlalchemy import select, update

from marina.core.commands import Launch
from marina.core.items import ENGINE
from marina.store.idempotency import KEPT_MS, delete_expired_keys, idempotency_keys
from marina.store.tenants import Quotas
from marina_router.services import cases
from marina_router.services.idempotency import Claim
from tests.rest.api import HELLO, REQUEST

pytestmark = pytest.mark.asyncio(loop_scope="module")

LAUNCH = {"specification": "hello", "data": REQUEST}


@pytest.fixture
def api(any_api):
    return any_api


async def alter_keys(api, **values):
    change = update(idempotency_keys).where(idempotency_keys.c.tenant_id == api.tenant.id)
    await api.fleet.database.write(lambda c: c.execute(change.values(**values)))


async def stored_keys(api):
    query = select(idempotency_keys).where(idempotency_keys.c.tenant_id == api.tenant.id)
    return await api.fleet.database.read(lambda c: c.execute(query).all())


async def test_concurrent_repeats_on_two_routers_take_effect_once_and_agree(api):
    async def repeated(method, path, body=None):
        sends = (api.send(method, path, body, key=method + path, via=n % 2) for n in range(4))
        replies = await asyncio.gather(*sends)
        assert len({(reply.status_code, reply.text) for reply in replies}) == 1
        assert replies[0].is_success, replies[0].text
        return replies[0].json() if replies[0].content else None

    case = (await repeated("POST", "/cases", LAUNCH))["id"]
    await repeated("POST", f"/items/{case}:Check/complete", {"data": {"complete": True}})
    await repeated("POST", f"/cases/{case}/cancel")
    batch = {"specification": "hello", "cases": [{"data": REQUEST}] * 5}
    await repeated("POST", "/cases/batch/launch", batch)
    assert len(await api.all("/cases")) == 6
    [lease] = (await repeated("POST", "/leases", {"tasks": ["Check"]}))["items"]
    held = await api.all("/items", status="executing")
    assert [item["id"] for item in held] == [lease["item"]["id"]]
    await repeated("POST", "/specifications", HELLO.replace(b"<version>1.0", b"<version>2.0"))
    await repeated("DELETE", "/specifications/hello?version=2.0")
    key = await repeated("POST", "/keys", {"name": "billing"})
    assert len((await api.get("/keys"))["items"]) == 2
    assert key["key"] not in repr(await stored_keys(api))
    await repeated("DELETE", f"/keys/{key['id']}")
    assert (await repeated("POST", "/people", {"items": [{"login": "ada"}]}))["added"] == 1
    await repeated("DELETE", "/people/ada")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/people", {"items": [{"login": "bo"}]}),
        ("POST", "/people/import", b"login,shoe size\nbo,9\n"),
        ("DELETE", "/people/ada", None),
    ],
)
async def test_a_change_to_people_keeps_its_reply_in_its_own_transaction(
    api, monkeypatch, method, path, body
):
    async def never_kept(_, response):
        return response

    await api.send("POST", "/people", {"items": [{"login": "ada"}]})
    monkeypatch.setattr(Claim, "settle", never_kept)
    first, again = [await api.send(method, path, body, key="k", via=n) for n in (0, 1)]
    assert first.is_success
    assert (again.status_code, again.text) == (first.status_code, first.text)


async def test_a_repeat_gets_the_first_reply_and_another_request_a_conflict(api):
    first = await api.send("POST", "/cases", LAUNCH, key="k")
    refused = await api.post("/items/1:Approve/start", status=404, key="early")
    await api.post("/items/1:Check/skip")
    again = await api.send("POST", "/cases", LAUNCH, key="k", via=1)
    assert (again.status_code, again.content) == (201, first.content)
    assert again.headers["idempotency-replayed"] == "true"
    assert await api.post("/items/1:Approve/start", status=404, key="early") == refused
    await api.post("/cases", LAUNCH | {"reference": "other"}, 409, key="k")
    await api.post("/cases/1/cancel", status=409, key="k")
    await api.post("/cases/1/cancel", status=422, key="k" * 256)


async def test_a_router_that_dies_before_it_has_kept_the_reply_causes_no_second_effect(api):
    case = (await api.post("/cases", LAUNCH, key="launch"))["id"]
    path, output = f"/items/{case}:Check/complete", {"data": {"complete": True}}
    item = await api.post(path, output, key="check")
    await api.post(f"/cases/{case}/cancel")
    await api.call("DELETE", "/specifications/hello")
    await alter_keys(api, status=0, reply=b"")
    assert (await api.post("/cases", LAUNCH, key="launch", via=1))["id"] == case
    assert await api.post(path, output, key="check", via=1) == item
    assert len(await api.all("/cases")) == 1


@pytest.mark.parametrize("applicant", ["Ada", "Ada " * 50_000], ids=["small", "large"])
async def test_a_command_and_its_key_take_one_commit(api, monkeypatch, applicant):
    launch = LAUNCH | {"data": REQUEST | {"applicant": applicant}}
    with monkeypatch.context() as patched:
        patched.delattr(Claim, "make")
        patched.delattr(Claim, "settle")
        case = await api.post("/cases", launch, key="launch")
        path, output = f"/items/{case['id']}:Check/complete", {"data": {"complete": True}}
        item = await api.post(path, output, key="check")
    await api.post(f"/cases/{case['id']}/cancel")
    await api.call("DELETE", "/specifications/hello")
    assert await api.post("/cases", launch, key="launch", via=1) == case
    assert await api.post(path, output, key="check") == item


async def test_a_key_in_use_undoes_a_step_that_would_have_succeeded(api):
    one, other = [(await api.post("/cases", LAUNCH))["id"] for _ in range(2)]
    both = (api.send("POST", f"/items/{case}:Check/skip", key="k") for case in (one, other))
    assert sorted(reply.status_code for reply in await asyncio.gather(*both)) == [200, 409]
    assert sorted(item["task"] for item in await api.all("/items")) == ["Approve", "Check"]


async def test_a_keyed_launch_passes_over_a_number_that_is_taken(api):
    router = api.fleet.router
    tenant = await router.tenant(api.tenant.id)
    await cases.launch_as(tenant, 1, next(iter(tenant.specifications)), ENGINE, Launch())
    case = await api.post("/cases", LAUNCH, key="k")
    await alter_keys(api, status=0, reply=b"")
    assert (await api.post("/cases", LAUNCH, key="k", via=1))["id"] == case["id"] != "1"
    assert len(await api.all("/cases")) == 2


async def test_a_batch_that_met_the_quota_goes_on_when_it_is_repeated(api):
    await api.fleet.change_settings(api.tenant.id, quotas=Quotas(open_cases=2))
    batch = {"specification": "hello", "cases": [{"data": REQUEST}] * 3}
    assert (await api.post("/cases/batch/launch", batch, key="k"))["failed"] == 1
    await api.fleet.change_settings(api.tenant.id, quotas=Quotas())
    assert (await api.post("/cases/batch/launch", batch, key="k"))["failed"] == 0
    assert len(await api.all("/cases")) == 3


async def test_a_key_is_forgotten_after_a_day(api):
    age = idempotency_keys.c.created_at
    first = await api.post("/cases", LAUNCH, key="k")
    await api.post("/cases", LAUNCH, key="swept")
    await alter_keys(api, created_at=age - KEPT_MS + 600_000)
    assert await api.fleet.database.write(delete_expired_keys, 10) == 0
    assert await api.post("/cases", LAUNCH, key="k") == first
    await alter_keys(api, created_at=age - 600_001)
    assert (await api.post("/cases", LAUNCH, key="k"))["id"] != first["id"]
    assert await api.fleet.database.write(delete_expired_keys, 10) == 1
    assert len(await stored_keys(api)) == 1
