"""YAWL's recorded runs, with every step and observation made in JSON."""

import asyncio
import json
from collections import Counter
from decimal import Decimal
from itertools import filterfalse
from urllib.parse import quote

import pytest

from marina.core.datatypes import to_json
from marina.core.documents import parse
from marina.core.reader import read_specifications
from marina.web.json_encoding import encode
from marina_router import outbound
from marina_router.services.representations.cases import STATUS_NAMES
from testbed.corpus import YAWL, needs_shared
from tests.rest.api import Api

pytestmark = [needs_shared, pytest.mark.asyncio(loop_scope="module")]

VERBS = {
    "checkout": "start",
    "checkin": "complete",
    "suspend": "suspend",
    "unsuspend": "resume",
    "createInstance": "instances",
}


def comparable(value):
    """The recordings have no white space around their texts."""
    if isinstance(value, dict):
        return frozenset((name, comparable(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(map(comparable, value))
    return "".join(value.split()) if isinstance(value, str) else value


class Run:
    def __init__(self, api, client, spec):
        self.api, self.client, self.spec = api, client, spec
        self.case, self.items = "", []

    async def send(self, method, path, body=None):
        # httpx would cost more than the server does.
        url = f"{self.api.fleet.url}/api/v1{quote(path)}"
        headers = {"Authorization": f"Bearer {self.api.tenant.api_key}"}
        content = encode(body) if body else b""
        reply = await self.client.request(method, url, content, headers, 120, 10**7)
        return reply.status, json.loads(reply.body, parse_float=Decimal)

    def parameters(self, task):
        return self.spec.decomposition(self.spec.find_task(task).decomposition)

    async def perform(self, step):
        action, fields, spec = step["action"], step.get("fields", {}), self.spec
        if action == "launchCase":
            given = fields.get("caseParams")
            data = to_json(spec, spec.root.inputs, given) if given else None
            return await self.send("POST", "/cases", {"specification": spec.uri, "data": data})
        if action == "cancelCase":
            return await self.send("POST", f"/cases/{self.case}/cancel")
        declared, body = self.parameters(step["task"]), None
        if action == "checkin":
            body = {"data": to_json(spec, declared.outputs, fields["data"])}
            body["override_four_eyes"] = True  # the recordings name no person
        elif action == "createInstance":
            document = f"<data>{fields['paramValueForMICreation']}</data>"
            body = {"value": next(iter(to_json(spec, declared.inputs, document).values()))}
        return await self.send("POST", f"/items/{self.items[step['item']]}/{VERBS[action]}", body)

    async def compare(self, recorded):
        _, case = await self.send("GET", f"/cases/{self.case}")
        waiting = {}
        for item in sorted(case["items"], key=path_of):
            seen = (item["task"], item["status"], len(path_of(item)), comparable(item["data"]))
            waiting.setdefault(seen, []).append(item["id"])
        expected = [
            (task, STATUS_NAMES[status], depth, self.data(self.parameters(task).inputs, data))
            for task, status, depth, data in recorded["items"]
        ]
        assert {seen: len(ids) for seen, ids in waiting.items()} == Counter(expected)
        self.items = [waiting[seen].pop(0) for seen in expected]
        data = None if case["ended_at"] else comparable(case["data"])
        assert data == self.data(self.spec.root.variables, recorded["data"])

    def data(self, variables, document):
        return comparable(to_json(self.spec, variables, document)) if document else None

    def is_refused_for_its_order(self, step):
        """The members of a JSON object have no order, so that mistake cannot be made here."""
        if step["action"] != "checkin" or "refused" not in step:
            return False
        sent = [element.tag for element in parse(step["fields"]["data"])]
        declared = list(self.parameters(step["task"]).outputs)
        return sent != declared and sorted(sent) == sorted(declared)

    async def replay(self, steps):
        for step in filterfalse(self.is_refused_for_its_order, steps):
            status, reply = await self.perform(step)
            assert status in ((409, 422) if "refused" in step else (200, 201)), (step, reply)
            self.case = self.case or reply.get("id")
            if "after" in step:
                await self.compare(step["after"])


def path_of(item):
    return [int(number) for number in item["id"].partition(":")[0].split(".")[1:]]


@pytest.mark.timeout(1500)
async def test_the_recorded_runs_pass_through_the_json_api(deployed):
    client = outbound.Client(outbound.Rules(outbound.parse_networks("127.0.0.0/8")))
    turns = asyncio.Semaphore(12)

    async def replay(path):
        trace = json.loads(path.read_bytes())
        document = (YAWL / "specs" / trace["spec"]).read_bytes()
        async with turns:
            api = await Api.of_new_tenant(*deployed)
            await api.upload(document)
            spec = read_specifications(document)[0]
            runs = (Run(api, client, spec).replay(run["steps"]) for run in trace["runs"])
            await asyncio.gather(*runs)

    paths = sorted((YAWL / "traces").glob("**/*.json"))
    assert len(paths) > 100
    outcomes = await asyncio.gather(*map(replay, paths), return_exceptions=True)
    client.close()
    assert {p.name: repr(e)[:1500] for p, e in zip(paths, outcomes, strict=True) if e} == {}
