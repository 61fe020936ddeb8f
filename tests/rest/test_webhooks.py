import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from starlette.requests import Request
from starlette.responses import Response

from tests.fleet import eventually, serving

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


async def test_a_url_that_marina_may_not_call_is_refused(api):
    for url in ("file:///tmp/events", "no url", api.fleet.url):
        problem = await api.post("/webhooks", {"url": url}, 422)
        assert problem["errors"][0]["pointer"] == "#/url"
