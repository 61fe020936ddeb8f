"""Cases on an attached engine, against erasure, bulk jobs, notes, search, reports and keys."""

import httpx
import pytest

from marina.store import erased_cases
from marina.store.attached_engines import find_attached
from marina_router.attached import ids
from marina_router.services import erasures
from testbed.fleet import eventually
from testbed.models import model
from testbed.town import PortalTenant, values_of
from tests.attached.conftest import quick_upkeep, shared_site, site  # noqa: F401
from tests.attached.test_attached import ORDERS, running, shared
from tests.citizens.test_public_forms import citizen_of
from tests.crossing.permit import call, caller_with
from tests.traces import traces
from tests.yawl.examples import ORDER, ORDER_DATA

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture
def yawl(site):  # noqa: F811
    return site


async def test_an_erased_case_does_not_come_back_and_its_number_stays_taken(yawl, monkeypatch):
    monkeypatch.setattr(erased_cases, "_LAST_EVENTS_MS", 0)
    stock, ede = await yawl.stock(), await yawl.tenant()
    await ede.start(ORDER, ORDER_DATA)
    await yawl.api(ede, "POST", "/cases/1/cancel")
    assert (await yawl.api(ede, "DELETE", "/cases/1")).is_success
    monkeypatch.setattr(erasures, "_DELIVERY_SECONDS", 0)
    await stock.direct.start(ORDER, ORDER_DATA)
    assert await running(stock.direct) == ["1"]

    await stock.attach(ede)
    (number,) = await running(ede)
    assert number != "1"
    await yawl.api(ede, "POST", f"/cases/{number}/cancel")
    with monkeypatch.context() as patch:  # its services get time to hear of the end
        patch.setattr(erased_cases, "_LAST_EVENTS_MS", 600_000)
        assert (await yawl.api(ede, "DELETE", f"/cases/{number}")).status_code == 409
    assert (await yawl.api(ede, "DELETE", f"/cases/{number}")).is_success

    engine = await yawl.fleet.database.read(find_attached, stock.id)
    late = {"action": "announceCaseCompleted", "caseID": "1", "casedata": "<a>zqlate</a>"}
    async with httpx.AsyncClient(trust_env=False) as http:
        url = ids.announcement_url(yawl.fleet.router, engine, "listener")
        (await http.post(url, data=late | ORDERS)).raise_for_status()
    assert (await yawl.api(ede, "GET", "/cases")).json()["items"] == []
    assert await traces(yawl.fleet, ede.tenant.id, "zqlate") == set()


async def test_a_job_says_what_it_cannot_do_and_a_drain_brings_notes_search_and_reports(yawl):
    ede = await yawl.tenant()
    stock, town = await shared(yawl, ede), PortalTenant(yawl.fleet, ede.tenant)

    async def suspend_all():
        job = await call(town, "POST", "/bulk-jobs", {"action": "suspend", "search": {}})
        await call(town, "GET", f"/bulk-jobs/{job['id']}?wait_seconds=30")
        return (await call(town, "GET", f"/bulk-jobs/{job['id']}/results"))["items"][0]

    data = {"note": "rush", "cost": 12}
    case = (await call(town, "POST", "/cases", {"specification": "Order", "data": data}))["id"]
    await call(town, "POST", f"/cases/{case}/notes", {"text": "Call first"})
    assert "attached YAWL engine" in (await suspend_all())["message"]

    await stock.drain()

    assert (await suspend_all())["outcome"] == "done"
    assert (await call(town, "GET", f"/cases/{case}/notes"))["items"][0]["text"] == "Call first"

    async def is_found():
        return (await yawl.api(ede, "GET", "/cases?q=rush")).json().get("items")

    async def launched():
        return (await call(town, "GET", "/reports"))["cases"]["launched"]

    await eventually(is_found)
    assert await eventually(launched) == 1
    await town.close()


async def test_a_public_form_launches_there_once_and_a_key_for_another_model_sees_nothing(yawl):
    ede = await yawl.tenant()
    stock, town = await shared(yawl, ede), PortalTenant(yawl.fleet, ede.tenant)
    await town.upload(model("start > A > end"))
    await call(town, "PUT", "/specifications/Order/public-form", {})
    await (citizen := citizen_of(town)).get("/forms/order")
    form = values_of(citizen.page.forms[0]) | {"data/note": "rush", "data/cost": "12"}
    form["do"] = "submit"
    for _ in range(2):
        sent = await citizen.http.post("/forms/order", data=form, follow_redirects=True)
        assert sent.is_success and "/receipts/" in sent.url.path
    assert len(await running(stock.direct)) == 1

    limited = await caller_with(town, models=["Net"])
    for path in ("/cases", "/items"):
        assert (await call(town, "GET", path))["items"]
        assert not (await limited("GET", path)).json()["items"]
    for method, path in (("GET", ""), ("GET", "/history"), ("POST", "/cancel")):
        assert (await limited(method, f"/cases/1{path}")).status_code == 404
    await town.close()
