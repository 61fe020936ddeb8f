"""Looking cases up and leading a team, per role and per model."""

import pytest
from playwright.async_api import expect

from marina_router.services.people import organisation_of
from testbed.fleet import eventually
from testbed.models import model, net, offer, task, var
from tests.browser import PHONE, assert_usable, browsing, needs_chromium, tab_to
from tests.portal.test_in_a_browser import PATIENCE, button, log_in

pytestmark = pytest.mark.asyncio(loop_scope="module")


def application(uri, version="0.1"):
    check = task("Check", reads="name cost ssn", writes="ssn", resourcing=offer("Clerk"))
    inputs = {"name": "string", "cost": "long", "ssn": var(attributes={"blackout": "true"})}
    return model(
        net("Case", "start > Check > Decide > end", check, inputs=inputs), uri=uri, version=version
    )


async def launch(town, name, reference, cost=1200):
    data = f"<Case><name>{name}</name><cost>{cost}</cost><ssn>s999</ssn></Case>"
    return await town.launch(data, reference)


async def furnish(town):
    """Gives a benefit and a permit, both of a Jansen, once they can be found."""
    await town.upload(application("benefit"))
    benefit = await launch(town, "Jansen", "WW-7")
    await town.upload(application("permit"))
    permit = await launch(town, "Mevr. Jansen", "BP-2027-0042")

    async def indexed():
        return len((await town.api("GET", "/cases?q=jansen")).json()["items"]) == 2

    await eventually(indexed)
    return benefit, permit


async def give(town, role, **rights):
    assert (await town.api("PUT", "/rights", json={"role": role, **rights})).status_code == 204


async def found(visitor, query):
    assert await visitor.get(f"/cases?{query}") == 200
    links = visitor.page.xpath("//*[@aria-label='Cases']//td[1]/a/@href")
    return [int(link.rpartition("/")[2]) for link in links]


async def test_a_role_finds_and_reads_only_the_cases_of_its_models(any_town):
    town = any_town
    desk, clerk = await town.hire("desk", "Desk"), await town.hire("clerk", "Clerk")
    benefit, permit = await furnish(town)
    await clerk.do(next(one for one in await clerk.offered() if f"/{permit}/" in one))
    assert await desk.get("/cases") == 403
    await give(town, "Desk", look_up="permit")

    for typed in ("", "Jansen", "0042", "bp-2027", "jans cost>1000", permit):
        assert await found(desk, f"q={typed}") == [permit], typed
    for query in ("q=WW-7", "model=benefit", "q=s999"):
        assert await found(desk, query) == [], query
    for value in ("s999", "s000"):  # the hidden value, and a wrong guess
        assert await desk.get(f"/cases?q=ssn={value}") == 422
        assert "variable ssn that can be searched" in desk.text and "BP-2027" not in desk.text
    assert benefit not in await found(desk, f"q={benefit}")
    exported = (await desk.http.get("/cases/export?q=jansen")).text
    assert "BP-2027-0042" in exported and "WW-7" not in exported
    for tab in ("", "/data", "/timeline", "/notes"):
        assert await desk.get(f"/cases/{benefit}{tab}") == 404
        assert await desk.get(f"/cases/{permit}{tab}") == 200
        assert "s999" not in desk.response.text and "Cancel case" not in desk.text
    for path in ("/state/cancel", "/correct?variable=name", "/repair"):
        assert await desk.post(f"/cases/{permit}{path}") == 403
    assert await desk.get("/work/all") == 403
    admin = await town.admin()
    await admin.get(f"/cases/{permit}/data")
    assert "s999" in admin.text

    await give(town, "Desk", look_up="*")
    assert await found(desk, "q=jansen") == [permit, benefit]
    await give(town, "Desk")
    assert await desk.get(f"/cases/{permit}") == 403
    unknown = await town.api("PUT", "/rights", json={"role": "Desk", "lead": ["permits"]})
    assert (unknown.status_code, "permits" in unknown.text) == (404, True)


async def test_a_lead_sees_and_reassigns_only_the_work_of_their_models(town):
    lead, first = await town.hire("lead", "Lead"), await town.hire("first", "Clerk")
    second = await town.hire("second", "Clerk")
    await furnish(town)
    await give(town, "Lead", lead="permit")
    for path in await first.offered():
        await first.post(f"{path}/claim")
    foreign, own = sorted(await first.held(), key=lambda path: int(path.split("/")[2]))
    for query in ("", "?q=jansen", "?q=cost>5"):
        await lead.get(f"/work/all{query}")
        assert lead.listed("All work") == [own]
    assert (await lead.get(foreign), await lead.get(own)) == (404, 200)

    to = (await organisation_of(await town.tenant())).by_login["second"].id
    for path in (own, foreign):
        await lead.post(f"{path}/skip")
        await lead.post(f"{path}/delegate", to=to)
    assert (await first.held(), await second.held()) == ([foreign], [own])
    await lead.post(f"{own}/release")
    assert await second.offered() == [own]


async def test_cases_are_filtered_by_version_and_a_mistyped_search_is_explained(town):
    _, old = await furnish(town)
    await town.upload(application("permit", "0.2"))
    new, admin = await launch(town, "De Wit", ""), await town.admin()
    assert await found(admin, "model=permit&version=0.1") == [old]
    assert await found(admin, "model=permit&version=0.2") == [new]
    assert admin.page.xpath("//select[@name='version']/option/@value") == ["", "0.2", "0.1"]
    assert await admin.get("/cases?q=cost>1.000,50") == 422
    assert "such as 1250.5" in admin.text


@needs_chromium
async def test_a_right_is_given_and_used_by_keyboard_on_a_phone(town):
    await town.enrol("desk", "Desk")
    _, permit = await furnish(town)
    async with browsing() as browser:
        admin = await log_in(browser, town, "admin", town.added.yawl_password)
        await admin.goto(f"{town.url}/people/rights")
        for label, typed in (("May", "Lead"), ("For", "Permit")):
            await tab_to(admin, admin.get_by_label(label, exact=True))
            await admin.keyboard.type(typed)
        await tab_to(admin, button(admin, "Give"))
        await admin.keyboard.press("Enter")
        await expect(admin.get_by_role("status")).to_contain_text("is given", **PATIENCE)
        await assert_usable(admin)

        desk = await log_in(browser, town, "desk", viewport=PHONE)
        await tab_to(desk, desk.get_by_role("link", name="Cases"))
        await desk.keyboard.press("Enter")
        await tab_to(desk, desk.get_by_role("searchbox"))
        await desk.keyboard.type("jansen cost>1000\n")
        await desk.wait_for_url("**/cases?q=*")
        await expect(desk.get_by_role("row")).to_contain_text(["BP-2027-0042"], **PATIENCE)
        await tab_to(desk, desk.get_by_role("link", name="BP-2027-0042"))
        await desk.keyboard.press("Enter")
        await desk.wait_for_url(f"**/cases/{permit}")
        await assert_usable(desk)
        for path in ("/cases?q=cost>", "/work/all", "/cases?model=permit"):
            await desk.goto(town.url + path)
            await assert_usable(desk)

        await tab_to(admin, button(admin, "Take away"))
        await admin.keyboard.press("Enter")
        await expect(admin.get_by_role("status")).to_contain_text("taken away", **PATIENCE)
        assert (await desk.reload()).status == 403
