"""A tenant's view of the JSON API, for tests."""

import json
import os
from dataclasses import dataclass
from decimal import Decimal
from itertools import count

import httpx

from testbed.corpus import ROOT

HELLO = (ROOT / "examples" / "hello.yawl").read_bytes()
REQUEST = {"applicant": "Ada", "cost": 120}
# MARINA_TESTS_THOROUGH=1 fuzzes harder, which takes minutes.
THOROUGH = bool(os.environ.get("MARINA_TESTS_THOROUGH"))
_tenants = count()


@dataclass
class Api:
    fleet: object
    tenant: object
    http: httpx.AsyncClient

    @classmethod
    async def of_new_tenant(cls, fleet, http, **settings):
        return cls(fleet, await fleet.add_tenant(f"tenant{next(_tenants)}", **settings), http)

    async def send(self, method, path, body=None, *, key=None, via=0, token=None, **options):
        headers = {"Authorization": f"Bearer {token or self.tenant.api_key}"}
        if key is not None:
            headers["Idempotency-Key"] = key
        options["content" if isinstance(body, str | bytes) else "json"] = body
        url = f"{self.fleet.urls[via]}/api/v1{path}"
        return await self.http.request(method, url, headers=headers, **options)

    async def call(self, method, path, body=None, status=None, **options):
        """The reply's JSON, which must come with `status`, or else with success."""
        reply = await self.send(method, path, body, **options)
        assert reply.status_code == status if status else reply.is_success, reply.text
        if not reply.is_success:
            assert reply.headers["content-type"] == "application/problem+json"
        return json.loads(reply.text, parse_float=Decimal) if reply.content else None

    async def get(self, path, expected=None, /, **params):
        return await self.call("GET", path, status=expected, params=params)

    async def post(self, path, body=None, status=None, **options):
        return await self.call("POST", path, body, status, **options)

    async def all(self, path, **params):
        found, cursor = [], ""
        while cursor is not None:
            page = await self.get(path, cursor=cursor, **params)
            found, cursor = found + page["items"], page["next_cursor"]
        return found

    async def upload(self, document=HELLO):
        return (await self.post("/specifications", document, 201))["items"][0]

    async def launch(self, specification="hello", data=REQUEST, **members):
        return await self.post("/cases", {"specification": specification, "data": data, **members})

    async def launch_many(self, number, specification="hello", data=REQUEST):
        body = {"specification": specification, "cases": [{"data": data}] * number}
        return [one["id"] for one in (await self.post("/cases/batch/launch", body))["results"]]

    async def lease(self, *tasks, via=0, **members):
        return (await self.post("/leases", {"tasks": tasks, **members}, via=via))["items"]
