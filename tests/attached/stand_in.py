"""Marina with a second deployment behind it, whose tenants stand in for stock engines."""

import asyncio
import contextlib
from urllib.parse import parse_qsl

import httpx
from starlette.requests import Request
from starlette.responses import Response

from testbed.fleet import Fleet, eventually, serving
from tests.management.admin import administered
from tests.yawl.calling import Caller, Service, new_http

# YAWL's Interface A fails where its list would be empty.
NOTHING_TO_LIST = (
    "<response><failure><reason>Invalid action or exception was thrown.</reason></failure>"
    "</response>"
)


class Wire:
    """The network before a stand-in. `faults` says what becomes of the next call of an action."""

    def __init__(self, http, target):
        self.http, self.target = http, target
        self.faults = {}
        self.is_down = False
        self.actions = []

    async def __call__(self, scope, receive, send):
        body = await Request(scope, receive).body()
        action = dict(parse_qsl(body.decode())).get("action")
        fault = self.faults.pop(action, None)
        response = Response(status_code=404 if self.is_down else 504)
        if not self.is_down and fault != "lose the call":
            self.actions.append(action)
            if isinstance(fault, asyncio.Event):
                await fault.wait()
            url = self.target + scope["path"].removeprefix("/yawl")
            reply = await self.http.request("POST", url, body, body_limit=1 << 30)
            if fault != "lose the reply":
                is_empty = (action, reply.body) == ("getYAWLServices", b"<response></response>")
                response = Response(NOTHING_TO_LIST if is_empty else reply.body)
        await response(scope, receive, send)


class Stock:
    """One stand-in. `direct` calls it past Marina."""

    def __init__(self, site, direct, wire, url):
        self.site, self.direct, self.wire, self.url = site, direct, wire, url
        self.id = 0

    async def post(self, caller, **changes):
        login = {"user": "admin", "password": self.direct.tenant.yawl_password}
        body = {"yawl_url": self.url, "tenant": caller.tenant.name} | login | changes
        return await self.site.admin.post("/engines", json=body)

    async def attach(self, caller):
        response = await self.post(caller)
        assert response.status_code == 201, response.text
        self.id = response.json()["id"]
        return response.json()

    async def shown(self):
        return (await self.site.admin.get(f"/engines/{self.id}")).json()

    async def until(self, holds):
        async def now():
            return holds(shown := await self.shown()) and shown

        return await eventually(now, 60)

    async def share(self, *callers):
        """Attach it, make Marina its worklist as the operator would, and keep everything on it."""
        for caller in callers:
            shown = await self.attach(caller)
            await self.site.keep(caller, "*")
        assert await self.direct.register(shown["worklist_url"]) == "<success/>"
        await self.until(lambda shown: shown.get("exclusive"))
        routers = self.site.fleet.routers
        seen = max(router.tenants.seen for router in routers)
        await self.site.admin.office.until_seen(seen)

    async def drain(self):
        assert (await self.site.admin.delete(f"/engines/{self.id}")).status_code == 202
        await self.until(lambda shown: shown.get("status") == 404)


class Site:
    def __init__(self, fleet, behind, admin, http, stack):
        self.fleet, self.behind, self.admin, self.http = fleet, behind, admin, http
        self._stack = stack

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, database_url, folder, routers=1):
        async with (
            Fleet(f"sqlite:///{folder}/stock.db", engines=1) as behind,
            Fleet(database_url, engines=1, routers=routers) as fleet,
            administered(fleet) as admin,
            new_http() as http,
            contextlib.AsyncExitStack() as stack,
        ):
            yield cls(fleet, behind, admin, http, stack)

    async def stock(self, wired=True):
        direct = await Caller.of_new_tenant(self.behind, self.http)
        if not wired:
            return Stock(self, direct, None, direct.url)
        wire = Wire(self.http, direct.url)
        url = await self._stack.enter_async_context(
            serving(wire, lifespan="off", interface="asgi3")
        )
        return Stock(self, direct, wire, f"{url}/yawl")

    def tenant(self, **settings):
        return Caller.of_new_tenant(self.fleet, self.http, **settings)

    async def service(self, caller=None, name="DefaultWorklist"):
        service = await self._stack.enter_async_context(Service.running())
        if caller:
            assert await caller.register(service.url, name) == "<success/>"
        return service

    async def keep(self, caller, *names):
        path = f"/tenants/{caller.tenant.name}/kept-specifications"
        response = await self.admin.put(path, json={"specifications": names})
        assert response.json() == {"specifications": sorted(names)}

    async def api(self, caller, method, path, key="", **options):
        headers = {"authorization": f"Bearer {caller.tenant.api_key}"}
        headers |= {"idempotency-key": key} if key else {}
        url = f"{self.fleet.url}/api/v1{path}"
        async with httpx.AsyncClient(timeout=60, verify=False) as client:
            return await client.request(method, url, headers=headers, **options)
