"""Calls every route and portal action as every kind of caller, and holds the docs' tables to it."""

import asyncio
import re
from fnmatch import fnmatchcase

import pytest
import pytest_asyncio
from starlette.routing import compile_path

from marina.schemas.scopes import SCOPES
from marina_router import portal
from marina_router.rest import ROUTES
from marina_router.services.people import organisation_of
from testbed.corpus import ROOT
from testbed.fleet import serving
from testbed.town import PortalTenant
from tests.rest.api import Api
from tests.rest.test_isolation import MARK, everything, furnish, requests
from tests.rest.test_webhooks import Receiver

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Who is let in by each word of the portal's table.
STAFF = ("clerk", "launcher", "reader", "lead", "admin")
LET_IN = {
    "anyone": {"stranger", *STAFF},
    "staff": {*STAFF},
    "launch": {"launcher", "admin"},
    "look up": {"reader", "lead", "admin"},
    "lead": {"lead", "admin"},
    "administrator": {"admin"},
}
PAGES = [
    (method, compile_path(route.path)[1])
    for module in portal._MODULES
    for route in module.routes.routes
    for method in sorted(route.methods)
]
OPERATIONS = [(route.operation.method, route.operation.path) for route in ROUTES.routes]
# Values in a path that are no ids.
WORDS = {"kind": "role", "act": "suspend", "action": "claim", "position": "1"}


def table(heading):
    """Gives each pattern of the table under this heading, with the other cells of its row."""
    section = (ROOT / "docs/permissions.md").read_text().split(f"\n## {heading}\n")[1]
    rows = re.findall(r"^\| (`.*) \|$", section.split("\n## ")[0], re.MULTILINE)
    cells = (row.split(" | ") for row in rows)
    return [(pattern, rest) for first, *rest in cells for pattern in re.findall("`(.*?)`", first)]


API_TABLE, PORTAL_TABLE = table("Routes"), table("The portal")


def row_of(rows, method, path):
    route = f"{method} {path.removeprefix('/api/v1')}"
    return next(row for row in rows if fnmatchcase(route, row[0]))


def absent(things):
    unknown = {name: re.sub("[0-9]+|Private", "9876", value) for name, value in things.items()}
    return unknown | {"url": things["url"], "lease_id": "0" * 20 + "-9876.1:Secret"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def owned(deployed):
    owner = await Api.of_new_tenant(*deployed)
    document = (await owner.http.get(f"{owner.fleet.url}/openapi.json")).json()
    async with serving(Receiver(), lifespan="off") as url:
        things = await furnish(owner, url) | {"url": url}
        await owner.upload()
        yield owner, document, things


async def for_all(calls, check):
    """Runs a check for each call, a few at a time."""
    room = asyncio.Semaphore(10)

    async def checked(call):
        async with room:
            await check(*call)

    await asyncio.gather(*map(checked, calls))


async def new_key(api, **rights):
    return (await api.post("/keys", {"name": "tested", **rights}))["key"]


async def test_every_pattern_in_the_tables_decides_a_route():
    for rows, routes in ((API_TABLE, OPERATIONS), (PORTAL_TABLE, PAGES)):
        assert {row_of(rows, *route)[0] for route in routes} == {pattern for pattern, _ in rows}


@pytest.mark.parametrize("scope", SCOPES)
async def test_a_scope_opens_the_routes_that_the_table_gives_it(deployed, owned, scope):
    _, document, things = owned
    caller = await Api.of_new_tenant(*deployed)
    key, sent = await new_key(caller, scopes=[scope]), list(requests(document, absent(things)))
    assert len(sent) == len(OPERATIONS)

    async def check(method, template, path, body):
        _, (scopes, _) = row_of(API_TABLE, method, template)
        reply = await caller.send(method, path, body, token=key)
        if scope == "administer" or f"`{scope}`" in scopes:
            assert reply.status_code < 500, (method, template)
            assert reply.status_code not in (401, 403), (method, template, reply.text)
        else:
            assert reply.status_code == 403, (method, template)

    await for_all(sent, check)


@pytest.mark.parametrize("caller", ["another model's", *SCOPES])
async def test_no_key_for_another_model_or_tenant_gets_at_anything(deployed, owned, caller):
    owner, document, things = owned
    if limited := caller not in SCOPES:
        key = await new_key(owner, models=["hello"])
    else:
        key = await new_key(await Api.of_new_tenant(*deployed), scopes=[caller])
    before = await everything(owner)

    async def check(method, template, path, body):
        _, (scopes, per_model) = row_of(API_TABLE, method, template)
        reply = await owner.send(method, path, body, token=key)
        assert MARK not in reply.text and reply.status_code < 500, template
        if per_model == "no" if limited else caller != "administer" and caller not in scopes:
            assert reply.status_code == 403, (method, template)
        elif (method, template) == ("PUT", "/api/v1/secrets/{secret_name}"):
            assert reply.status_code == 422  # with a value, it would make one of its own
        elif "{" in template and not (limited and "{login}" in template):  # people have no model
            assert reply.status_code == 404, (method, template, reply.text)
        elif reply.is_success and "/batch/" in template:
            assert [one["problem"]["status"] for one in reply.json()["results"]] == [404]
        elif reply.is_success and template.endswith(
            ("/incidents", "/items", "/leases", "/checkouts")
        ):
            assert reply.json()["items"] == [], template
        else:
            assert reply.status_code != 403, (method, template)

    await for_all((one for one in requests(document, things) if limited or "{" in one[1]), check)
    assert await everything(owner) == before


async def visit(visitor, method, path):
    """Sends one request, with a valid token and an empty form."""
    token = visitor.page.xpath("string(//*[@name='csrf_token']/@value)")
    form = {"csrf_token": token} if method == "POST" else None
    return await visitor.http.request(method, path, data=form)


def filled(template, values):
    return re.sub(r"{(\w+)}", lambda name: str((WORDS | values).get(name[1], 9876)), template)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def staff(owned):
    """Someone with each right, logged in. Those that hold for a model are for hello."""
    owner = owned[0]
    town = PortalTenant(owner.fleet, owner.tenant)
    visitors = {"stranger": town.stranger(), "admin": await town.admin()}
    await visitors["stranger"].get("/login")
    for login in STAFF[:-1]:
        visitors[login] = await town.hire(login, login, launches=login == "launcher")
    await owner.call("PUT", "/rights", {"role": "reader", "look_up": ["hello"]})
    await owner.call("PUT", "/rights", {"role": "lead", "lead": ["hello"]})
    yield town, visitors
    await town.close()


async def test_no_page_shows_or_changes_what_is_another_tenants_or_models(owned, staff):
    (owner, _, things), (town, visitors) = owned, staff
    tenant = await town.tenant()
    [model] = (one.id for one in tenant.specifications.values() if one.key == MARK)
    person = (await organisation_of(tenant)).person(things["login"])
    ids = things | {"model": model, "person_id": person.id, "unit_id": "reader"}
    ids |= {"number": things["case_id"], "file_id": things["attachment_id"]}
    ids["serial"] = (await town.case(int(things["case_id"]))).items[0].serial
    assert await visitors["admin"].get(filled("/work/{number}/{serial}", ids)) == 200
    other = await PortalTenant.found(owner.fleet)
    foreigner, before = await other.admin(), await everything(owner)

    async def check(visitor, method, template):
        names = ids.keys() & set(re.findall(r"{(\w+)}", template))
        if names or method == "GET":
            reply = await visit(visitor, method, filled(template, ids))
            assert reply.status_code < 500, (method, template)
            assert not (names and reply.is_success), (method, template)
            # Staff may pick any of their own tenant's models and colleagues from a list.
            shown = reply.text if visitor is foreigner else re.sub("<option.*", "", reply.text)
            assert MARK not in shown, template

    closed = [page for page in PAGES if row_of(PORTAL_TABLE, *page)[1] != ["anyone"]]
    callers = (foreigner, visitors["reader"], visitors["lead"])
    await for_all(((visitor, *page) for visitor in callers for page in closed), check)
    await other.close()
    assert await everything(owner) == before


@pytest.mark.parametrize("who", ["stranger", *STAFF])
async def test_a_right_opens_the_pages_that_the_table_gives_it(staff, who):
    town, visitors = staff
    visitor, person = visitors[who], (await organisation_of(await town.tenant())).person(who)
    own = {"person_id": person.id} if person else {}

    async def check(method, template):
        _, (right,) = row_of(PORTAL_TABLE, method, template)
        reply = await visit(visitor, method, filled(template, own if "/away" in template else {}))
        to_login = "/login" in reply.headers.get("location", "")
        word, _, or_token = right.partition(",")
        if or_token and who == "stranger":
            assert reply.status_code == 401, (method, template)
        elif who in LET_IN[word]:
            assert reply.status_code != 403 and reply.status_code < 500, (method, template)
            assert right == "anyone" or not to_login, (method, template)
        else:
            assert to_login if who == "stranger" else reply.status_code == 403, (method, template)

    await for_all((page for page in PAGES if page[1] != "/logout"), check)
    await check("POST", "/logout")
