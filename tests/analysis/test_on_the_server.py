import httpx
import pytest

from marina.core.versions import version_order
from testbed.town import PortalTenant
from tests.analysis.test_commands import CLINIC, STUCK
from tests.analysis.test_configuring import NO_FEE, NO_HERITAGE, PERMIT
from tests.browser import assert_usable, browsing, needs_chromium
from tests.management.admin import TOKEN, administered, marina
from tests.rest.api import HELLO, Api


@pytest.fixture
async def http():
    async with httpx.AsyncClient(timeout=90, trust_env=False) as client:
        yield client


@pytest.fixture(autouse=True)
def unhurried_uploads(monkeypatch):
    monkeypatch.setattr("marina_router.services.analyses.UPLOAD_SECONDS", 60)


async def publish(fleet):
    async with administered(fleet) as admin:
        assert (await admin.put("/references/permit", content=PERMIT)).json()["verdict"] == "sound"


async def test_the_api_checks_partitions_and_plans(fleet, http):
    api = await Api.of_new_tenant(fleet, http)
    assert (await api.upload(STUCK))["verdict"] == "unsound"
    report = await api.get("/specifications/Net/soundness")
    assert [finding["kind"] for finding in report["findings"]] == ["deadlock", "dead-task"]
    assert (await api.send("GET", "/specifications/Net/soundness/drawing")).text.startswith("<svg")
    await api.get("/specifications/Net/soundness/drawing", 404, finding=2)

    await api.upload(CLINIC.read_bytes())
    found = await api.all("/specifications/clinic/partitions", limit=1)
    assert [len(one["tasks"]) for one in found] == [5, 4]
    judged = await api.get("/specifications/clinic/partitions/judgement", tasks="Prescribe,Review")
    assert not judged["partition"] and "enter by 2" in judged["reason"]

    await api.upload()
    await api.launch()
    [lease] = await api.lease("Check")
    await api.post(f"/leases/{lease['id']}/complete", {"data": {"complete": True}})
    await api.post(f"/items/{lease['item']['case']}:Approve/complete", {"data": {"approved": True}})
    plan = await api.get("/specifications/hello/plan", cores=3)
    [unmeasured] = [note for note in plan["notes"] if "No cost" in note]
    assert "Approve" in unmeasured and "Check" not in unmeasured
    given = await api.post("/specifications/hello/plan", "task,cost\nCheck,5\nApprove,7\n")
    assert given["makespan"] == 12
    assert (await api.send("GET", "/specifications/hello/plan/chart")).text.startswith("<svg")


async def test_two_tenants_configure_one_reference_model_differently(any_fleet, http):
    await publish(any_fleet)
    one, other = [await Api.of_new_tenant(any_fleet, http) for _ in range(2)]
    path = "/references/permit/configurations"
    preview = await one.post("/references/permit/preview", {"choices": NO_HERITAGE})
    assert preview["removed"] == {"Permit": ["Heritage"]} and not await one.all("/specifications")
    stuck = await one.post(path, {"choices": {"Payment": {"join": {"Invoice": "blocked"}}}}, 422)
    assert "would deadlock" in stuck["detail"]
    first = await one.post(path, {"choices": {}}, 201)
    second = await one.post(path, {"choices": NO_HERITAGE}, 201)
    assert version_order(second["version"]) > version_order(first["version"])
    await other.post(path, {"choices": NO_FEE}, 201)

    async def kinds(api):
        return {t["id"]: t["kind"] for t in (await api.get("/specifications/permit"))["tasks"]}

    assert "Heritage" not in await kinds(one) and (await kinds(one))["Payment"] != "empty"
    assert "Heritage" in await kinds(other) and (await kinds(other))["Payment"] == "empty"
    assert (await other.get("/references/permit"))["choices"] == NO_FEE
    await other.get("/references/no%00such", 404)


async def test_the_operator_publishes_and_withdraws_from_the_command_line(fleet, tmp_path):
    (tmp_path / "permit.yawl").write_bytes(PERMIT)
    async with administered(fleet) as admin:
        environment = {"MARINA_ADMIN_URL": admin.url, "MARINA_ADMIN_TOKEN": TOKEN}
        file = tmp_path / "permit.yawl"
        code, printed, _ = await marina("references", "publish", "permit", file, **environment)
        assert (code, "Sound" in printed) == (0, True)
        assert "nothing to configure" in (await admin.put("/references/a", content=HELLO)).text
        assert [one["name"] for one in (await admin.get("/references")).json()["items"]] == [
            "permit"
        ]
        assert (await admin.delete("/references/permit")).status_code == 204
        assert (await admin.delete("/references/permit")).status_code == 404


@needs_chromium
async def test_an_administrator_configures_a_model_and_sees_its_analyses(fleet):
    await publish(fleet)
    town = await PortalTenant.found(fleet)
    stuck, clinic = await town.upload(STUCK), await town.upload(CLINIC.read_bytes())

    async def shows(text):
        await page.get_by_text(text).first.wait_for()

    async with browsing() as browser:
        page = await browser.visitor()
        await page.goto(f"{town.url}/references/permit")
        await page.get_by_label("User name").fill("admin")
        await page.get_by_label("Password").fill(town.added.yawl_password)
        await page.keyboard.press("Enter")
        await page.get_by_role("link", name="Models").first.click()
        await page.get_by_role("link", name="Reference models").click()
        await page.locator("td a").click()
        payment = page.locator("tr:has(th:text-matches('Pay|pay')) select").first
        await payment.select_option("blocked")
        await page.get_by_role("button", name="Use this model").click()
        await shows("would deadlock")
        await payment.select_option("hidden")
        await page.get_by_role("button", name="Show the result").first.click()
        await shows("Sound: every case")
        await assert_usable(page)
        await page.get_by_role("button", name="Use this model").click()
        await page.get_by_role("link", name="Plan", exact=True).click()
        await shows("Critical path")
        await page.goto(f"{town.url}/models/{stuck.id}/soundness")
        await shows("A shortest run")
        await assert_usable(page)
        await page.goto(f"{town.url}/models/{clinic.id}/partitions")
        await page.get_by_role("link", name="Look up the client to Prescribe").click()
        await shows("One person can do these 5 tasks")
