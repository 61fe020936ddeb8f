import time

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from starlette.requests import Request
from starlette.responses import Response

from marina.store.audit import list_audit_entries
from marina.store.steps import destinations_with_undelivered
from testbed.fleet import eventually, serving

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Receiver:
    def __init__(self, failures=0):
        self.heard, self.failures = [], failures

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.heard.append((await request.body(), dict(request.headers)))
        failing = len(self.heard) <= self.failures or scope["path"] == "/old"
        await Response(status_code=500 if failing else 204)(scope, receive, send)

    def verified(self, secret):
        return [Webhook(secret).verify(body, headers) for body, headers in self.heard]


async def test_events_arrive_signed_and_in_order_and_a_retry_keeps_its_id(api):
    receiver = Receiver(failures=1)
    async with serving(receiver, lifespan="off") as url:
        webhook = await api.post("/webhooks", {"url": url})
        await api.launch(data={"applicant": "Zoë & <co>", "cost": 1})
        await api.post("/items/1:Check/skip")
        await api.post("/items/1:Approve/complete", {"data": {"approved": True}})
        history = await api.all("/cases/1/history")
        await eventually(lambda: len(receiver.heard) > len(history))
    messages = receiver.verified(webhook["secret"])
    assert [message["data"] for message in messages] == [history[0], *history]
    assert messages[-1]["type"] == "case.completed"
    ids = [headers["webhook-id"] for _, headers in receiver.heard]
    assert ids[0] == ids[1] and len(set(ids)) == len(history)
    body, headers = receiver.heard[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(webhook["secret"]).verify(body + b" ", headers)
    assert webhook["secret"] not in (await api.send("GET", "/webhooks")).text


async def test_a_webhook_hears_only_its_events_and_takes_them_along_to_a_new_url(api):
    receiver, wanted = Receiver(), {"events": ["case.cancelled"]}
    async with serving(receiver, lifespan="off") as url:
        webhook = await api.post("/webhooks", {"url": f"{url}/old", **wanted})
        await api.post(f"/cases/{(await api.launch())['id']}/cancel")
        await eventually(lambda: receiver.heard)

        async def failing():
            return (await api.get("/webhooks"))["items"][0].get("failing")

        async def recovered():
            return not await failing()

        await eventually(failing)
        assert "500" in (await api.get(f"/webhooks/{webhook['id']}"))["failing"]["error"]
        await api.call("PUT", f"/webhooks/{webhook['id']}", {"url": url, **wanted})
        await eventually(recovered)
        assert len(receiver.heard) > 1
        await api.call("DELETE", f"/webhooks/{webhook['id']}")
    assert {one["type"] for one in receiver.verified(webhook["secret"])} == {"case.cancelled"}
    await api.get(f"/webhooks/{webhook['id']}", 404)


class Scripted:
    """Gives these responses in turn, and then 204."""

    def __init__(self, *responses):
        self.responses, self.times = list(responses), []

    async def __call__(self, scope, receive, send):
        self.times.append(time.monotonic())
        response = self.responses.pop(0) if self.responses else Response(status_code=204)
        await response(scope, receive, send)


@pytest.mark.parametrize("status", [429, 500])
async def test_a_webhook_is_left_alone_for_as_long_as_retry_after_asks(api, status):
    receiver = Scripted(Response(status_code=status, headers={"Retry-After": "1"}))
    async with serving(receiver, lifespan="off") as url:
        await api.post("/webhooks", {"url": url, "events": ["case.started"]})
        await api.launch()
        await eventually(lambda: len(receiver.times) == 2)
    assert receiver.times[1] - receiver.times[0] > 0.99


async def test_a_new_url_need_not_wait_for_the_retry_after_of_the_old_one(api):
    receiver = Scripted(Response(status_code=503, headers={"Retry-After": "3000"}))
    async with serving(receiver, lifespan="off") as url:
        webhook = await api.post("/webhooks", {"url": url, "events": ["case.started"]})
        path = f"/webhooks/{webhook['id']}"
        await api.launch()

        async def failing():
            return (await api.get(path)).get("failing")

        await eventually(failing)
        assert len(receiver.times) == 1
        await api.call("PUT", path, {"url": f"{url}/new", "events": ["case.started"]})
        await eventually(lambda: len(receiver.times) == 2)


async def test_a_webhook_that_is_gone_is_disabled_until_it_is_changed(api):
    receiver, wanted = Scripted(Response(status_code=410)), {"events": ["case.started"]}
    async with serving(receiver, lifespan="off") as url:
        path = f"/webhooks/{(await api.post('/webhooks', {'url': url, **wanted}))['id']}"
        await api.launch()

        async def disabled():
            return (await api.get(path)).get("disabled_at")

        async def owed_nothing():
            owed = await api.fleet.database.read(destinations_with_undelivered)
            return all(tenant_id != api.tenant.id for tenant_id, _ in owed)

        await eventually(disabled)
        await eventually(owed_nothing)
        await api.launch()
        await eventually(owed_nothing)
        assert len(receiver.times) == 1
        assert "disabled_at" not in await api.call("PUT", path, {"url": url, **wanted})
        await api.launch()
        await eventually(lambda: len(receiver.times) == 2)
    audit = await api.fleet.database.read(list_audit_entries, f"tenant/{api.tenant.name}", 0, 10)
    assert [entry.action for entry in audit] == ["webhook.disable"]


async def test_a_url_that_marina_may_not_call_is_refused(api):
    for url in ("file:///tmp/events", "no url", api.fleet.url):
        problem = await api.post("/webhooks", {"url": url}, 422)
        assert problem["errors"][0]["pointer"] == "#/url"
