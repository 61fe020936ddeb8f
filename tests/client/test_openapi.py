"""The clients, the routes and the OpenAPI documents have the same operations."""

import asyncio
import inspect
from itertools import chain
from urllib.parse import parse_qs, urlsplit

import httpx
import jsonschema_rs
import msgspec
import pytest

from marina import AsyncClient, Client
from marina.client import NewCase, NotFound
from marina.client.management import ManagementClient
from marina.schemas.operations import PREFIX, Operation, Resource
from marina_management import api as management_api
from marina_router import rest
from tests.client.background import REQUEST
from tests.management.admin import administered


def operations_of(client):
    resources = [one for one in (client, *vars(client).values()) if isinstance(one, Resource)]
    members = chain.from_iterable(inspect.getmembers(type(one)) for one in resources)
    return [one for _, one in members if isinstance(one, Operation)]


def routes_in(document):
    return sorted((how.upper(), path) for path, item in document["paths"].items() for how in item)


def routes_of(operations):
    return sorted((one.method, PREFIX + one.path) for one in operations)


@pytest.fixture
def document(background):
    return httpx.get(f"{background.fleet.url}/openapi.json", trust_env=False).json()


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_a_client_has_one_method_for_each_documented_route(kind, document):
    assert routes_of(operations_of(kind("http://127.0.0.1", "key"))) == routes_in(document)


def test_so_has_the_operators_client(background):
    async def fetch():
        async with administered(background.fleet) as admin:
            return (await admin.get(f"{admin.url}/openapi.json")).json()

    operations = operations_of(ManagementClient("http://127.0.0.1", "token"))
    assert routes_of(operations) == routes_in(background.do(fetch()))
    assert len(operations) == len(management_api.ROUTES.routes)


def test_what_the_client_sends_and_gets_is_what_the_document_describes(
    client, document, monkeypatch
):
    exchanges, send = [], client._http.request

    def record(call):
        exchanges.append((call, send(call)))
        return exchanges[-1][1]

    monkeypatch.setattr(client._http, "request", record)
    case = client.cases.launch("hello", REQUEST, reference="first")
    client.cases.launch_many("hello", [NewCase(REQUEST), NewCase()])
    [lease] = client.leases.take("Check")
    client.leases.complete_many({lease.id: {"complete": True}})
    client.cases.suspend_many([int(case.id)])
    assert [*client.cases.search(state=["open"])] and [*client.cases.history(case.id)]

    def check(content, value):
        schema = content["application/json"]["schema"] | {"components": document["components"]}
        jsonschema_rs.validate(schema, msgspec.json.decode(value))

    assert len(exchanges) == 7
    for request, response in exchanges:
        url = urlsplit(PREFIX + request.target)
        operation = rest.ROUTES.find(request.method, url.path)[0].operation
        described = document["paths"][PREFIX + operation.path][request.method.lower()]
        assert parse_qs(url.query).keys() <= {one["name"] for one in described["parameters"]}
        if request.content:
            check(described["requestBody"]["content"], request.content)
        check(described["responses"][str(response.status)]["content"], response.content)


def test_the_async_client_has_every_kind_of_method_although_replies_are_lost(remote, network):
    async def use():
        async with AsyncClient(remote.settings.url, remote.settings.api_key) as client:
            launches = (client.cases.launch("hello", REQUEST) for _ in range(3))
            first, *_ = await asyncio.gather(*launches)
            assert all(
                one.ok for one in await client.cases.launch_many("hello", [NewCase(REQUEST)] * 110)
            )
            assert len({one.id async for one in client.cases.search()}) == 113
            assert (await client.cases.cancel(first.id)).state == "cancelled"
            assert (await client.cases.wait(first.id)).state == "cancelled"
            assert b"<trace" in b"".join([piece async for piece in client.cases.xes(first.id)])
            assert (await client.specifications.draw("hello")).startswith("<svg")
            with pytest.raises(NotFound):
                await client.cases.get(999)

    network.loss = 0.25
    asyncio.run(use())
