"""What one tenant can do with large data, as rows for `benchmarks.large_data`.

A flood is given a `Tenant`. It prepares, yields, and then does what is measured.
"""

import asyncio
import json
import re
import secrets
from collections import Counter
from urllib.parse import urlencode

import httpx

from marina.store.secrets import yawl_digest
from testbed.fleet import eventually
from testbed.models import instances, list_type, model, net, task, var

MB = 1_000_000
FLOODS = {}


def flood(title):
    def enter(function):
        FLOODS[function.__name__] = title, function
        return function

    return enter


def text(size):
    """Never the same twice, so that no cache or store can share it."""
    return secrets.token_hex(size // 2)


def notes(initial=None):
    """A case that loops over one task, which reads and writes its text."""
    edit = task("Edit", reads="text", writes="text", when={"Edit": "true()"}, default="end")
    variables = (
        {"locals": {"text": var(initial=initial)}} if initial else {"inputs": {"text": "string"}}
    )
    return model(net("Notes", "start > Edit > Edit, end", edit, **variables))


class Tenant:
    """Calls that must succeed. `at_once` also takes 429, and counts it."""

    def __init__(self, url, added, http):
        self.url, self.added, self.http = url, added, http
        self.refused = 0
        self._headers = {"Authorization": f"Bearer {added['api_key']}"}
        self._handle = ""

    async def call(self, method, path, body=None):
        content = body if isinstance(body, bytes | None) else json.dumps(body)
        url = f"{self.url}/api/v1{path}"
        reply = await self.http.request(method, url, content=content, headers=self._headers)
        return reply.raise_for_status().json()

    async def post(self, path, body=None):
        return await self.call("POST", path, body)

    async def drain(self, method, url, content=None, **options):
        """Reads a reply without keeping it. Gives its size and its beginning."""
        size, start = 0, b""
        pieces = content and _in_pieces(content)
        headers = self._headers | options.pop("headers", {})
        async with self.http.stream(
            method, self.url + url, content=pieces, headers=headers, **options
        ) as reply:
            async for chunk in reply.aiter_raw():
                size, start = size + len(chunk), start or chunk[:500]
        if reply.is_error:
            raise httpx.HTTPStatusError(start.decode(), request=reply.request, response=reply)
        return size, start

    async def at_once(self, calls):
        for result in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(result, httpx.HTTPStatusError) and result.response.status_code == 429:
                self.refused += 1
            elif isinstance(result, BaseException):
                raise result

    async def upload(self, document):
        await self.post("/specifications", document.encode())

    async def launch(self, count, size):
        for _ in range(count):
            cases = [{"data": {"text": text(size)}}]
            done = await self.post(
                "/cases/batch/launch", {"specification": "Notes", "cases": cases}
            )
            assert not done["failed"], done

    async def step(self, size):
        """Completes one free item with a new text."""
        [lease] = (await self.post("/leases", {"tasks": ["Edit"], "wait_seconds": 30}))["items"]
        result = {"id": lease["id"], "data": {"text": text(size)}}
        assert not (await self.post("/leases/batch/complete", {"leases": [result]}))["failed"]

    async def form(self, **fields):
        """The body of a call on YAWL's interfaces."""
        if not self._handle:
            password = yawl_digest(self.added["yawl_password"])
            login = urlencode({"action": "connect", "userid": "admin", "password": password})
            self._handle = re.sub("<.*?>", "", (await self.yawl(login.encode()))[1].decode())
        return urlencode({"sessionHandle": self._handle, **fields}).encode()

    async def yawl(self, form, may_fail=""):
        size, start = await self.drain("POST", f"/yawl-{self.added['name']}/ib", form)
        if b"<failure>" in start:
            assert may_fail and may_fail.encode() in start, start
            self.refused += 1
        return size, start

    async def portal(self):
        """Logs in. Gives the portal's path, and the token for its forms."""
        path = f"/portal/{self.added['name']}"
        login = {"login": "admin", "password": self.added["yawl_password"]}
        token = await self._token(f"{path}/login")
        await self.http.post(f"{self.url}{path}/login", data=login | {"csrf_token": token})
        return path, await self._token(f"{path}/work")

    async def _token(self, path):
        page = (await self.http.get(self.url + path)).raise_for_status()
        return re.search(r'name="csrf_token" value="([^"]+)"', page.text)[1]


async def _in_pieces(content):
    """So that many calls share one body, or the parts in a tuple, and this process stays small."""
    for part in content if isinstance(content, tuple) else (content,):
        for start in range(0, len(part), 1 << 18):
            yield part[start : start + (1 << 18)]


class Receiver:
    """A webhook's receiver, which answers 503 until it is up."""

    def __init__(self):
        self.up = False
        self.accepted = Counter()

    async def serve(self, reader, writer):
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
                self.accepted[re.search(rb"webhook-id: (\S+)", head)[1]] += self.up
                status = b"200 OK" if self.up else b"503 Down"
                writer.write(b"HTTP/1.1 %s\r\nContent-Length: 0\r\n\r\n" % status)
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            writer.close()


@flood("Three webhooks come back after 64 cases of 1 MB did ten steps")
async def webhooks(tenant):
    receiver = Receiver()
    async with await asyncio.start_server(receiver.serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await tenant.upload(notes())
        await tenant.launch(64, MB)
        for _ in range(3):
            await tenant.post("/webhooks", {"url": url, "events": ["item.changed"]})
        for number in range(1, 65):
            for _ in range(10):
                body = json.dumps({"data": {"text": text(MB)}}).encode()
                await tenant.drain("POST", f"/api/v1/items/{number}:Edit/complete", body)
        history = await tenant.call("GET", "/cases/1/history?limit=1000")
        events = history["items"]
        while history["next_cursor"]:
            history = await tenant.call("GET", f"/cases/1/history?cursor={history['next_cursor']}")
            events += history["items"]
        owed = 3 * 64 * sum(event["type"] == "item.changed" for event in events)
        yield
        receiver.up = True
        await eventually(lambda: len(+receiver.accepted) == owed, 1200)


@flood("Polls with limit 1000 for 200 items of 4.5 MB")
async def poll(tenant):
    await tenant.upload(notes())
    await tenant.launch(200, 4_500_000)
    yield
    leased, asked = 0, {"tasks": ["Edit"], "limit": 1000, "lease_seconds": 3600}
    while items := (await tenant.post("/leases", asked))["items"]:
        leased += len(items)
    assert leased == 200


@flood("150 launches of 4.5 MB at once")
async def launches(tenant):
    await tenant.upload(notes())
    body = json.dumps({"specification": "Notes", "data": {"text": text(4_500_000)}}).encode()
    yield
    await tenant.at_once(tenant.drain("POST", "/api/v1/cases", body) for _ in range(150))


@flood("150 reads of cases of 4.5 MB at once")
async def reads(tenant):
    await tenant.upload(notes())
    await tenant.launch(30, 4_500_000)
    yield
    await tenant.at_once(tenant.drain("GET", f"/api/v1/cases/{n % 30 + 1}") for n in range(150))


async def _looped(tenant):
    await tenant.upload(notes())
    await tenant.launch(1, MB)
    for _ in range(200):
        await tenant.step(MB)


@flood("The XES, without and with data, of a 1 MB case that looped 200 times")
async def xes(tenant):
    await _looped(tenant)
    yield
    assert (await tenant.drain("GET", "/api/v1/cases/1/xes?data=false"))[0] < MB
    assert (await tenant.drain("GET", "/api/v1/cases/1/xes"))[0] > 400 * MB


@flood("That case's history, timeline and plan, 20 times each at once")
async def history(tenant):
    await _looped(tenant)
    portal, _ = await tenant.portal()
    paths = (
        *("/api/v1/cases/1/history?limit=1000", "/api/v1/specifications/Notes/plan?cores=2"),
        *(f"{portal}/cases/1", f"{portal}/cases/1/timeline"),
    )
    yield
    await tenant.at_once(tenant.drain("GET", path) for path in paths * 20)


@flood("A batch of 200 on a model with a 4.5 MB initial value, checked and launched")
async def batch(tenant):
    await tenant.upload(notes(text(4_500_000)))
    yield
    for action in ("check", "launch"):
        body = {"specification": "Notes", "cases": [{}] * 200}
        assert not (await tenant.post(f"/cases/batch/{action}", body))["failed"]


@flood("100 analyses and drawings of a 4.5 MB model at once")
async def analyses(tenant):
    await tenant.upload(notes(text(4_500_000)))
    paths = ("soundness", "partitions", "plan?cores=2", "drawing", "document")
    yield
    await tenant.at_once(
        tenant.drain("GET", f"/api/v1/specifications/Notes/{path}") for path in paths * 20
    )


@flood("60 models of 9 MB, each launched")
async def models(tenant):
    yield
    for number in range(60):
        described = task("Read", documentation=text(9 * MB))
        await tenant.upload(model(net(f"Model{number}", "start > Read > end", described)))
        await tenant.post("/cases", {"specification": f"Model{number}"})


_EACH = task("Each", reads="text", instances=instances("parts"))
_MANY = model(
    net("Many", "start > Each > end", _EACH, inputs={"text": "string", "parts": "List"}),
    schema=list_type(),
)


async def _launch_many(tenant, size, count):
    data = {"text": text(size), "parts": {"item": list(map(str, range(count)))}}
    await tenant.post("/cases", {"specification": "Many", "data": data})


@flood("40 cases start 200 instances of 20 KB each at once, and are read")
async def many_instances(tenant):
    await tenant.upload(_MANY)
    for _ in range(40):
        await _launch_many(tenant, 20_000, 200)
    yield
    numbers = range(1, 41)
    await tenant.at_once(tenant.drain("POST", f"/api/v1/items/{n}:Each/start") for n in numbers)
    await tenant.at_once(tenant.drain("GET", f"/api/v1/cases/{n}") for n in numbers)


@flood("One case starts 50 instances of 1 MB each, and is read ten times at once")
async def large_case(tenant):
    await tenant.upload(_MANY)
    await _launch_many(tenant, MB, 50)
    yield
    await tenant.drain("POST", "/api/v1/items/1:Each/start")
    await tenant.at_once(tenant.drain("GET", "/api/v1/cases/1") for _ in range(10))


@flood("200 automated items of 4.5 MB wait")
async def automated(tenant):
    wait = task("Pause", reads="text", codelet="Wait", attributes={"seconds": "3600"})
    await tenant.upload(model(net("Notes", "start > Pause > end", wait, inputs={"text": "string"})))
    yield
    await tenant.launch(200, 4_500_000)
    assert len((await tenant.call("GET", "/items?status=executing&limit=1000"))["items"]) == 200
    assert not (await tenant.call("GET", "/incidents"))["items"]


@flood("60 attachments of 9 MB are uploaded in the portal at once, and one is fetched 100 times")
async def attachments(tenant):
    await tenant.upload(model(net("Files", "start > Read > end", inputs={"file": "YDocumentType"})))
    portal, token = await tenant.portal()
    page = await tenant.http.get(f"{tenant.url}{portal}/launch")
    path = re.search(rf"{portal}/launch/\d+", page.text)[0]
    request = tenant.http.build_request(
        "POST",
        tenant.url + path,
        data={"csrf_token": token, "do": "submit"},
        files={"data/file": ("plan.pdf", secrets.token_bytes(9 * MB))},
    )
    body, headers = request.read(), {"Content-Type": request.headers["Content-Type"]}
    await tenant.drain("POST", path, body, headers=headers)
    file = (await tenant.call("GET", "/cases/1"))["data"]["file"]["id"]
    yield
    before, after = body.split(token.encode())  # a form acts once, so each needs its own token
    forms = [(before, f"{token}{number}".encode(), after) for number in range(60)]
    await tenant.at_once(tenant.drain("POST", path, form, headers=headers) for form in forms)
    await tenant.at_once(tenant.drain("GET", f"/api/v1/attachments/{file}") for _ in range(100))


@flood("100 launches of 4.5 MB at once on Interface B")
async def yawl_launches(tenant):
    await tenant.upload(notes())
    form = await tenant.form(
        action="launchCase",
        specidentifier="UID_Notes",
        specversion="0.1",
        caseParams=f"<Notes><text>{text(4_500_000)}</text></Notes>",
    )
    yield
    await tenant.at_once(tenant.yawl(form, "under way") for _ in range(100))


@flood("YAWL's lists of 28 cases of 4.5 MB, each twice at once")
async def yawl_lists(tenant):
    await tenant.upload(notes())
    await tenant.launch(28, 4_500_000)
    for number in range(1, 29):
        await tenant.drain("POST", f"/api/v1/items/{number}:Edit/start")
    actions = ("getLiveItems", "exportAllCaseStates", "getCaseInstanceSummary")
    forms = [await tenant.form(action=action) for action in actions]
    yield
    assert (await tenant.yawl(forms[0]))[0] > 28 * 4_500_000
    await tenant.at_once(tenant.yawl(form, "would hold more than") for form in forms * 2)
