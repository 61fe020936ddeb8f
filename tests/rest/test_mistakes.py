"""What people get wrong in their first hour with the API, and what they are told."""

import pytest

from tests.corpus import ROOT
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
    assert problem["detail"] == "complete is not known here, only data."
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
    for typed, path in ((f" {name.upper()}", name), ("//a.invalid", "%2F%2Fa.invalid")):
        reply = await api.http.get(f"{url}/portal", params={"tenant": typed})
        assert reply.headers["location"] == f"/portal/{path}"
