"""A caller of YAWL's interfaces, and a service that listens to announcements."""

import asyncio
import contextlib
from itertools import count
from urllib.parse import parse_qsl, urlencode

import httpx
import pytest
from lxml import etree
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from marina.store.secrets import yawl_digest
from marina_router import outbound
from testbed.fleet import eventually, serving

shares_a_fleet = pytest.mark.asyncio(loop_scope="module")
_names = count(1)


def failed(reply):
    return "<failure>" in reply


def tree(reply):
    return etree.fromstring(f"<reply>{reply}</reply>")


def named(uri):
    return {"specidentifier": f"UID_{uri}", "specversion": "0.1", "specuri": uri}


class Caller:
    """Every reply that it sees must be HTTP 200 and well-formed."""

    def __init__(self, fleet, http, tenant):
        self.fleet, self.http, self.tenant = fleet, http, tenant
        self.router = 0
        self.handle = ""

    @classmethod
    async def of_new_tenant(cls, fleet, http, **settings):
        caller = cls(fleet, http, await fleet.add_tenant(f"town{next(_names)}", **settings))
        caller.handle = await caller.connect("admin", caller.tenant.yawl_password)
        return caller

    @property
    def url(self):
        return f"{self.fleet.urls[self.router]}/yawl-{self.tenant.name}"

    async def post(self, interface, form):
        body = form if isinstance(form, bytes) else urlencode(form).encode()
        url = f"{self.url}/{interface}"
        response = await self.http.request("POST", url, body, seconds=120, body_limit=1 << 30)
        assert response.status == 200
        if interface != "logGateway" or response.body.startswith(b"<"):
            etree.fromstring(response.body)
        return response.body.decode()

    async def head(self, interface):
        async with httpx.AsyncClient(timeout=60, trust_env=False, verify=False) as client:
            return (await client.head(f"{self.url}/{interface}")).status_code

    async def call(self, interface, action, **fields):
        reply = await self.post(
            interface, {"action": action, "sessionHandle": self.handle} | fields
        )
        return reply.removeprefix("<response>").removesuffix("</response>")

    async def do(self, action, interface="ib", **fields):
        reply = await self.call(interface, action, **fields)
        assert not failed(reply), reply
        return reply

    async def connect(self, name, password):
        return await self.call("ib", "connect", userid=name, password=yawl_digest(password))

    async def upload(self, document):
        """Gives the fields that name the specification."""
        added = tree(await self.do("upload", "ia", specXML=document)).find(".//specificationid")
        return {f"spec{part.tag}": part.text for part in added}

    async def launch(self, specification, data="", **fields):
        return await self.do("launchCase", caseParams=data, **specification, **fields)

    async def start(self, document, data=""):
        return await self.launch(await self.upload(document), data)

    async def items(self, case):
        """The status of each, by id."""
        listed = tree(await self.do("getWorkItemsWithIdentifier", idType="case", id=case))
        return {id_of(item): item.findtext("status") for item in listed}

    async def check_out(self, item):
        return id_of(tree(await self.do("checkout", workItemID=item)).find("success/workItem"))

    async def finish(self, item, data=""):
        await self.do("checkin", workItemID=await self.check_out(item), data=data)

    async def register(self, url, name="DefaultWorklist", password=""):
        service = (
            f'<yawlService id="{url}"><documentation/><servicename>{name}</servicename>'
            f"<servicepassword>{password and yawl_digest(password)}</servicepassword>"
            "<assignable>false</assignable></yawlService>"
        )
        return await self.call("ia", "newYAWLService", service=service)


def id_of(item):
    return f"{item.findtext('caseid')}:{item.findtext('taskid')}"


class Service:
    def __init__(self):
        self.url = ""
        self.forms = []
        self.status = 200
        self.calls = 0
        self.awake = asyncio.Event()
        self.awake.set()
        self.react = None

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, listener=None):
        service = cls()
        async with serving(service, listener, lifespan="off", interface="asgi3") as url:
            service.url = f"{url}/ib"
            yield service
            service.awake.set()

    async def __call__(self, scope, receive, send):
        body = await Request(scope, receive).body()
        self.calls += 1
        await self.awake.wait()
        status = self.status
        if body and status == 200:
            form = dict(parse_qsl(body.decode("ascii"), keep_blank_values=True, errors="strict"))
            if self.react:
                await self.react(form)
            self.forms.append(form)
        await PlainTextResponse("OK", status)(scope, receive, send)

    @property
    def heard(self):
        """In short, such as `ItemEnabled 1:Check`, `Executing 1.1:Check` or `CaseStarted 1`."""
        return [in_short(form) for form in self.forms]

    async def hears(self, line):
        await eventually(lambda: line in self.heard)
        return self.forms[self.heard.index(line)]


def in_short(form):
    what = form.get("newStatus") or form["action"].removeprefix("announce")
    about = id_of(etree.fromstring(form["workItem"])) if "workItem" in form else form.get("caseID")
    return f"{what} {about}" if about else what


@contextlib.asynccontextmanager
async def new_http():
    """Marina's own client, because these tests make thousands of calls."""
    client = outbound.Client(outbound.Rules(outbound.parse_networks("127.0.0.0/8")))
    yield client
    client.close()
