"""A tenant with something of everything, at a multiple of the usual size, and its interfaces."""

import asyncio
import contextlib
import csv
import tempfile
from itertools import count
from pathlib import Path

import httpx
from openpyxl import Workbook

from benchmarks.breadth import run_command
from marina import AsyncClient
from testbed import bpmn
from testbed.deployment import ADMIN_TOKEN
from testbed.fleet import eventually
from testbed.town import PASSWORD, Visitor

# What the scale multiplies. There are as many offers and waits for a message as cases.
CASES, TASKS, FIELDS, PEOPLE, ROWS = 300, 30, 10, 100, 100
KEPT_MESSAGES, INCIDENTS, NOTES, SELECTED, PARAGRAPHS = 30, 30, 20, 20, 10

_SMALL_MODELS = """
model: desk
input: {name: text, cost: integer}
variables: {amount: integer}
tasks:
  Open: {set: {amount: 0}, next: [Intake, Pay]}
  Intake: {role: Clerk, reads: [name, cost], next: Close}
  Pay: {receive: paid, writes: [amount], next: Close}
  Close: {join: all}
---
model: shipping
input: {name: text, cost: integer}
tasks:
  Ship: {by: worker}
"""


def text_model(name, size, version=1):
    """Blocks of five tasks, each with two in parallel and a choice."""
    lines = [f"model: {name}", f"version: {version}.0", "input: {cost: integer}", "tasks:"]
    for n in range(size // 5):
        after, work = f"A{n + 1}" if n + 1 < size // 5 else "end", "role: Officer, reads: [cost]"
        lines += [
            f"  A{n}: {{{work}, join: any, next: [B{n}, C{n}]}}",
            *(f"  {one}{n}: {{{work}, join: any, next: D{n}}}" for one in "BC"),
            f"  D{n}: {{{work}, join: all, next: {{E{n}: cost > {n}, {after}: otherwise}}}}",
            f"  E{n}: {{{work}, writes: [cost], join: any}}",
        ]
    return "\n".join(lines).encode()


def bpmn_model(name, size):
    """The same blocks."""
    parts = [bpmn.path("start A0")]
    for n in range(size // 5):
        after = f"A{n + 1}" if n + 1 < size // 5 else "end"
        parts += [
            bpmn.tasks(f"A{n} B{n} C{n} D{n} E{n}"),
            bpmn.tasks(f"split{n} join{n}", "parallelGateway"),
            bpmn.element("exclusiveGateway", f"if{n}", default=f"if{n}-{after}"),
            bpmn.path(f"A{n} split{n} B{n} join{n} D{n} if{n} {after}", f"split{n} C{n} join{n}"),
            bpmn.flow(f"if{n}", f"E{n}", f"${{cost > {n}}}") + bpmn.path(f"E{n} {after}"),
        ]
    return bpmn.definitions(bpmn.process("".join(parts), name)).encode()


def _citizens_models(scale):
    fields = ", ".join(f"field{n}: text" for n in range(FIELDS * scale))
    letter = ("Dear {name}, we have decided on your request. " * 8 + "\\n\\n") * PARAGRAPHS * scale
    return (
        f"model: apply\ninput: {{{fields}}}\ntasks:\n  Read: {{role: Officer}}\n---\n"
        "model: letter\ninput: {name: text}\nvariables: {pdf: file}\n"
        f'tasks:\n  Write: {{letter: "{letter}", writes: [pdf]}}\n'
    )


class FeatureTenant:
    """A call that is refused raises, through each interface."""

    def __init__(self, site, added, scale, folder):
        self.site, self.added, self.name, self.scale = site, added, added["name"], scale
        self.folder, self._serials = Path(folder), count(1)
        self.client = AsyncClient(site.url, added["api_key"])
        self.http = httpx.AsyncClient(trust_env=False, timeout=300)
        self.admin, self.clerk = (Visitor(f"{site.url}/portal/{self.name}") for _ in "ab")
        self.citizen = Visitor(f"{site.url}/public/{self.name}")
        self.operator = Visitor(site.marina.admin_url)

    async def fill(self):
        client, scale = self.client, self.scale
        staff = [{"login": f"person{n}", "roles": [f"Role{n % 20}"]} for n in range(PEOPLE * scale)]
        await client.people.put(
            [*staff[1:], {"login": "bo", "roles": ["Clerk"], "password": PASSWORD}]
        )
        for document in (_SMALL_MODELS, _citizens_models(scale)):
            await client.specifications.upload(document.encode())
        await client.specifications.open_form("apply")
        self.desk = await self._launch("desk", CASES * scale, name="Jansen")
        await self._launch("shipping", INCIDENTS * scale, name="Celik")
        while leases := await client.leases.take("Ship", limit=100):
            await client.leases.fail_many({one.id: "Broken" for one in leases}, retries=0)
        self.incidents = [one.id async for one in client.incidents.list()]
        await client.specifications.upload(text_model("long", TASKS * scale))
        self.long = await self._launch("long", 20 + 7 * SELECTED * scale)
        await client.specifications.upload(text_model("long", TASKS * scale + 5, version=2))
        await asyncio.gather(
            *(client.notes.add("1", f"Called on day {n}.") for n in range(NOTES * scale)),
            *(self.send(f"early-{n}") for n in range(KEPT_MESSAGES * scale)),
        )
        for visitor, login in (
            (self.admin, {"login": "admin", "password": self.added["yawl_password"]}),
            (self.clerk, {"login": "bo", "password": PASSWORD}),
            (self.operator, {"token": ADMIN_TOKEN}),
        ):
            await visitor.get("/login")
            await visitor.post("/login", **login)
        await eventually(self._is_indexed, 300)

    async def _launch(self, model, size, **data):
        cases = [{"data": {"cost": n, **data}, "reference": f"{model}-{n}"} for n in range(size)]
        results = await self.client.cases.launch_many(model, cases)
        return [(one.id, case["reference"]) for one, case in zip(results, cases, strict=True)]

    async def _is_indexed(self):
        return bool(await anext(aiter(self.client.cases.search(q=self.long[-1][1])), None))

    def send(self, key):
        return self.client.messages.send("paid", key, {"amount": 1})

    def fresh(self, word):
        """A name that no earlier try has used, so that no cache and no earlier upload helps."""
        return f"{word}{next(self._serials)}"

    def file(self, suffix, content):
        (path := self.folder / self.fresh("file")).with_suffix(suffix).write_bytes(content)
        return path.with_suffix(suffix)

    def table(self, suffix, rows):
        path = self.file(suffix, b"")
        if suffix == ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        else:
            book = Workbook()
            for row in rows:
                book.active.append(row)
            book.save(path)
        return path

    async def api(self, request, content=None, /, **body):
        """A path that begins with "admin" is one of the management API."""
        method, path = request.split()
        url, key = f"{self.site.url}/api/v1{path}", self.added["api_key"]
        if path.startswith("admin"):
            url, key = f"{self.site.marina.admin_url}/api/v1{path[5:]}", ADMIN_TOKEN
        headers = {"Authorization": f"Bearer {key}"}
        reply = await self.http.request(
            method, url, content=content, json=body or None, headers=headers
        )
        assert reply.is_success and b'"error":{' not in reply.content, reply.text[:500]
        return reply

    async def command(self, words):
        environment = {"MARINA_URL": self.site.url, "MARINA_API_KEY": self.added["api_key"]}
        admin = {"MARINA_ADMIN_URL": self.site.marina.admin_url, "MARINA_ADMIN_TOKEN": ADMIN_TOKEN}
        await run_command(environment | admin, words)


@contextlib.asynccontextmanager
async def feature_tenant(site, scale):
    with tempfile.TemporaryDirectory() as folder:
        tenant = FeatureTenant(site, await site.tenant(), scale, folder)
        async with contextlib.AsyncExitStack() as stack:
            visitors = (tenant.admin, tenant.clerk, tenant.citizen, tenant.operator)
            for client in (tenant.client, tenant.http, *(one.http for one in visitors)):
                await stack.enter_async_context(client)
            await tenant.fill()
            yield tenant
