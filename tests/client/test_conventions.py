"""The client against a proxy of the test's own, which answers in Marina's place."""

import asyncio
import time
from email.utils import formatdate

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from marina import Client
from marina.client import Invalid, Unavailable
from testbed.fleet import serving


async def list_webhooks(first_answer, requests, **options):
    async def proxy(scope, receive, send):
        requests.append((time.monotonic(), Request(scope).headers))
        answer = first_answer if len(requests) == 1 else JSONResponse({"items": []})
        await answer(scope, receive, send)

    async with serving(proxy, lifespan="off") as url:
        with Client(url, "key", **options) as client:
            return await asyncio.to_thread(client.webhooks.list)


@pytest.mark.parametrize("status", [429, 503])
async def test_a_call_names_the_client_and_waits_for_retry_after(status):
    requests = []
    assert await list_webhooks(Response(None, status, {"Retry-After": "1"}), requests) == []
    (first, headers), (second, _) = requests
    assert second - first >= 1
    assert headers["user-agent"].startswith("Marina-Python/")


async def test_a_wait_longer_than_the_caller_allows_fails_at_once():
    requests, later = [], formatdate(time.time() + 600, usegmt=True)
    with pytest.raises(Unavailable) as failure:
        await list_webhooks(Response(None, 503, {"Retry-After": later}), requests)
    assert len(requests) == 1 and failure.value.retry_after > 60


async def test_a_redirect_is_named_and_not_followed():
    requests = []
    with pytest.raises(Invalid, match="points to /elsewhere"):
        await list_webhooks(Response(None, 308, {"Location": "/elsewhere"}), requests)
    assert len(requests) == 1
