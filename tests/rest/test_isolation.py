"""Walks the OpenAPI document, so that a new route is covered as soon as it exists."""

import json
import re
from urllib.parse import urlencode

import pytest
import pytest_asyncio

from marina.store.attachments import Attachment, add_attachment
from marina_router.rest import ROUTES
from testbed.fleet import serving
from testbed.models import model, net, task
from tests.rest.api import Api
from tests.rest.test_webhooks import Receiver

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARK = "owners-only"
_NOTHING_TO_SHOW = ("/soundness/drawing",)  # the owner's model is sound
_MAKES_ITS_OWN = ("PUT", "/api/v1/secrets/{secret_name}")
PRIVATE = model(
    net(
        "Private",
        "start > Secret > Later > Answer > end",
        task("Secret", reads="text"),
        task("Answer", codelet="Receive", attributes={"message": "answered"}),
        inputs={"text": "string"},
    ),
    identifier=MARK,
)


async def furnish(owner, receiver_url):
    """One of each thing, under the names that routes have for them."""
    await owner.upload(PRIVATE)
    for _ in range(3):
        case = await owner.launch("Private", {"text": MARK}, reference=MARK)
    await owner.post(f"/cases/{case['id']}/suspend")
    lease, failed = await owner.lease("Secret", limit=2, lease_seconds=3600)
    await owner.post(f"/leases/{failed['id']}/fail", {"reason": MARK, "retries": 0})
    await owner.post(f"/cases/{case['id']}/resume")
    [item] = (await owner.launch("Private", {"text": MARK}))["items"]
    checkout = await owner.post(f"/items/{item['id']}/checkout")
    webhook = {"url": receiver_url, "description": MARK}
    await owner.post("/people", {"items": [{"login": "clerk1", "name": MARK}]})
    file = Attachment(int(case["id"]), 1, MARK, MARK.encode())
    attached = await owner.fleet.database.write(add_attachment, owner.tenant.id, file, 1000)
    await owner.call("PUT", "/secrets/Private", {"value": MARK, "hosts": [MARK]})
    return {
        "secret_name": "Private",
        "attachment_id": str(attached),
        "reference": "Private",  # reference models belong to no tenant, and none is published
        "job_id": (await owner.post("/bulk-jobs", {"action": "cancel", "search": {}}))["id"],
        "login": "clerk1",
        "checkout_id": checkout["id"],
        "return_id": "0" * 64,
        "specification": "Private",
        "task": "Secret",
        "case_id": case["id"],
        "item_id": case["items"][0]["id"],
        "lease_id": lease["id"],
        "incident_id": (await owner.all("/incidents"))[0]["id"],
        "message_id": (await owner.post("/messages", {"name": "answered", "key": MARK}))["id"],
        "webhook_id": (await owner.post("/webhooks", webhook))["id"],
        "key_id": (await owner.post("/keys", {"name": MARK}, key="shared"))["id"],
    }


def smallest(schema, document, things, name=""):
    """A body with only what is required, which names the owner's things wherever it can."""
    if reference := schema.get("$ref"):
        schema = document["components"]["schemas"][reference.rpartition("/")[2]]
    if "anyOf" in schema:
        return smallest(schema["anyOf"][0], document, things, name)
    if schema.get("type") == "object":
        members = schema.get("properties", {})
        return {n: smallest(members[n], document, things, n) for n in schema.get("required", ())}
    if schema.get("type") == "array":
        return [smallest(schema["items"], document, things, name.removesuffix("s"))]
    plain = {"integer": 1, "number": 1, "boolean": True}.get(schema.get("type"), "x")
    return things.get(name, schema.get("enum", [plain])[0])


def requests(document, things):
    for path, operations in document["paths"].items():
        if not path.startswith("/api/"):
            continue
        unknown = set(re.findall("{(.*?)}", path)) - things.keys()
        assert not unknown, f"give the owner a {unknown} in `furnish`"
        ids = {"id": things["lease_id" if "/leases" in path else "case_id"]}
        for method, operation in operations.items():
            content = operation.get("requestBody", {}).get("content", {})
            schema = content.get("application/json", {}).get("schema")
            body = smallest(schema, document, things | ids) if schema else None
            query = {
                parameter["name"]: smallest(parameter["schema"], document, things)
                for parameter in operation.get("parameters", ())
                if parameter["in"] == "query" and parameter.get("required")
            }
            target = f"{path.format(**things)}?{urlencode(query, doseq=True)}"
            yield method.upper(), path, target.removeprefix("/api/v1"), body


async def everything(api):
    paths = ("/specifications", "/cases", "/items", "/incidents", "/webhooks", "/keys", "/people")
    found = [await api.get(path) for path in (*paths, "/checkouts", "/messages", "/secrets")]
    return found, [await api.all(f"/cases/{case['id']}/history") for case in found[1]["items"]]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def owned(deployed):
    owner = await Api.of_new_tenant(*deployed)
    document = (await owner.http.get(f"{owner.fleet.url}/openapi.json")).json()
    async with serving(Receiver(), lifespan="off") as url:
        yield owner, document, await furnish(owner, url) | {"url": url}


async def test_no_route_shows_or_changes_anything_of_another_tenant(deployed, owned):
    owner, document, things = owned
    stranger, before = await Api.of_new_tenant(*deployed), await everything(owner)
    sent = list(requests(document, things))
    assert len(sent) == len(ROUTES.routes)
    # Those that name something come first, before the stranger has made its own of that name.
    for method, template, path, body in sorted(sent, key=lambda request: "{" not in request[1]):
        reply = await stranger.send(method, path, body)
        assert MARK not in reply.text and reply.status_code < 500, template
        if (method, template) == _MAKES_ITS_OWN:
            assert reply.status_code == 422, reply.text  # it gives no value
        elif "{" in template:
            assert reply.status_code == 404, (template, reply.text)
        elif reply.is_success and "/batch/" in template:
            assert [one["problem"]["status"] for one in reply.json()["results"]] == [404]
    assert (await stranger.post("/keys", {"name": "mine"}, key="shared"))["name"] == "mine"
    assert await everything(owner) == before


async def test_a_foreign_id_is_refused_in_the_same_words_as_one_that_never_was(deployed, owned):
    _, document, things = owned
    stranger = await Api.of_new_tenant(*deployed)
    absent = {name: re.sub("[0-9]|Private", "9876", value) for name, value in things.items()}
    absent |= {"url": things["url"], "lease_id": "0" * 20 + "-9876.1:Secret"}

    async def words(method, path, body):
        problem = json.loads((await stranger.send(method, path, body)).text)
        return problem["status"], re.sub("[0-9]+|Private", "N", problem["detail"])

    for foreign, never in zip(requests(document, things), requests(document, absent), strict=True):
        if "{" in foreign[1]:
            assert await words(foreign[0], *foreign[2:]) == await words(never[0], *never[2:])


async def test_every_route_needs_a_key_and_a_read_only_key_changes_nothing(owned):
    owner, document, things = owned
    reader = (await owner.post("/keys", {"name": "reports", "read_only": True}))["key"]
    before = await everything(owner)
    for method, template, path, body in requests(document, things):
        bare = await owner.http.request(method, f"{owner.fleet.url}/api/v1{path}", json=body)
        assert (bare.status_code, bare.headers["www-authenticate"]) == (401, "Bearer"), template
        await owner.call(method, path, body, 401, token="mk_guessed")
        reply = await owner.send(method, path, body, token=reader)
        parameters = document["paths"][template][method.lower()].get("parameters", ())
        writes = "Idempotency-Key" in [parameter["name"] for parameter in parameters]
        if writes or template.startswith(("/api/v1/audit", "/api/v1/secrets")):
            assert reply.status_code == 403, template
        elif not template.endswith(_NOTHING_TO_SHOW) and "{reference}" not in template:
            assert reply.status_code in (200, 422), (template, reply.text)  # 422: made-up input
    assert await everything(owner) == before
