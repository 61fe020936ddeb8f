"""What people get wrong in their first hour with the API, and what they are told."""

import pytest

from testbed.corpus import ROOT
from tests.management.admin import administered
from tests.rest.api import HELLO

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_poll_that_can_never_get_work_says_so(api):
    async def warnings(*tasks, **members):
        return (await api.post("/leases", {"tasks": tasks, **members})).get("warnings")

    await api.upload((ROOT / "examples" / "permit.yawl").read_bytes())
    assert await warnings("Check", "Zoning") is None
    assert await warnings("Check", "aprove", "Send invoice", "xyz") == [
        "No task has the id aprove. Did you mean Approve?",
        "No task has the id Send invoice. Did you mean Invoice?",
        "No task has the id xyz.",
    ]
    assert await warnings("Zoning", specification="hello") == ["No task has the id Zoning."]
    assert "No specification is loaded" in (await warnings("Check", specification="helo"))[0]


@pytest.mark.parametrize("name", ["Hello", "hello.yawl", "helo"])
async def test_a_near_miss_of_a_specification_is_named(api, name):
    problem = await api.post("/cases", {"specification": name}, 404)
    assert problem["detail"].endswith("Did you mean hello?")


async def test_an_unknown_member_or_parameter_is_told_the_known_ones(api):
    case = (await api.launch())["id"]
    problem = await api.post(f"/items/{case}:Check/complete", {"complete": True}, 422)
    assert problem["detail"] == "complete is not known here, only data, person, override_four_eyes."
    assert " state," in (await api.get("/cases", 422, status="completed"))["detail"]
    batch = {"specification": "hello", "cases": [{"cost": 1}]}
    problem = await api.post("/cases/batch/launch", batch, 422)
    assert problem["detail"] == "cases.0.cost is not known here."


@pytest.mark.parametrize("path", ["/specifications", "/people/import", "/returns"])
async def test_a_file_in_a_form_is_told_how_to_come(api, path):
    reply = await api.send("POST", path, files={"file": ("hello.yawl", HELLO)})
    assert reply.status_code == 422 and "--data-binary @FILE" in reply.json()["detail"]


async def test_the_old_id_of_a_started_item_points_to_the_new_one(api):
    case = (await api.launch())["id"]
    await api.post(f"/items/{case}:Check/start")
    assert "id of its own" in (await api.post(f"/items/{case}:Check/complete", {}, 409))["detail"]


async def test_the_tenant_port_itself_leads_to_the_portal_and_the_api(api):
    url, name = api.fleet.url, api.tenant.name
    for path in ("/", "/portal", "/portal/"):
        page = await api.http.get(url + path)
        assert page.is_success and 'href="/docs"' in page.text and name not in page.text
    assert (await api.http.get(f"{url}/static/kit.css")).is_success
    reply = await api.http.get(f"{url}/portal", params={"tenant": f" {name.upper()}"})
    assert reply.headers["location"] == f"/portal/{name}"
    reply = await api.http.get(f"{url}/portal", params={"tenant": "//a.invalid"})
    assert (reply.status_code, "location" in reply.headers) == (404, False)


@pytest.mark.parametrize(
    "data",
    [
        '{"applicant":"Ada","cost":1,"cost":999}',
        '{"applicant":"Ada","cost":1,"cost":1}',
        r'{"applicant":"a:b","cost":1,"c\u006fst":999}',
        r'{"applicant":"a\u003Ab","cost":1,"cost":999}',
    ],
)
async def test_a_repeated_key_is_refused(api, data):
    problem = await api.post("/cases", f'{{"specification":"hello","data":{data}}}', 422)
    assert problem["detail"] == '"cost" is given more than once.'
    assert await api.all("/cases") == []


async def test_colons_in_text_are_not_taken_for_repeated_keys(api):
    body = r'{"specification":"hello","data":{"applicant":"\"a\":1,\"a\"\u003a2","cost":1}}'
    assert (await api.post("/cases", body))["data"]["applicant"] == '"a":1,"a":2'


async def test_a_filter_that_would_be_dropped_is_refused(api):
    async def cause(path, **params):
        return (await api.get(path, 422, **params))["detail"]

    assert "task is given more than once" in await cause("/items", task=["Check", "Approve"])
    assert "together with its specification" in await cause("/cases", version="1.0")
    assert "login is not known here" in await cause("/people", login="clerk1")
    await api.call("DELETE", "/specifications/hello", status=422, params={"versio": "0.9"})
    await api.get("/cases", state=["running", "completed"])


async def test_the_management_api_drops_no_key_or_filter_either(api):
    async with administered(api.fleet) as admin:
        twice = await admin.post("/tenants", content='{"name": "ede", "name": "venlo"}')
        misspelt = await admin.get("/incidents", params={"tenat": "ede"})
    assert (twice.status_code, misspelt.status_code) == (422, 422)
    assert "more than once" in twice.text and "only tenant, after, limit" in misspelt.text
