"""A citizen applies without a login, and follows the case by a secret link."""

import asyncio

import pytest
from msgspec.structs import replace

from marina.core.commands import CancelCase
from marina.store.tenants import Quotas
from testbed.corpus import ROOT
from testbed.fleet import eventually
from testbed.town import Visitor, values_of
from tests.management.admin import row_counts
from tests.smtp import MailServer

pytestmark = pytest.mark.asyncio(loop_scope="module")

PARTY = (ROOT / "examples" / "street-party.yaml").read_text()
FORM = "/forms/street-party"
ANSWERS = {
    "data/name": "Zoë Jansen",
    "data/email": "zoe@example.org",
    "data/street": "Mill Lane",
    "data/day": "2031-06-21",
}


def citizen_of(town):
    town.visitors.append(Visitor(town.url.replace("/portal/", "/public/")))
    return town.visitors[-1]


async def opened(town, model=PARTY, **limits):
    await town.upload(model.encode())
    reply = await town.api("PUT", "/specifications/street-party/public-form", json=limits)
    assert reply.status_code == 200, reply.text
    citizen = citizen_of(town)
    assert await citizen.get(FORM) == 200
    return citizen


async def cases_of(town):
    return (await town.api("GET", "/cases")).json()["items"]


def typed_in(citizen):
    return values_of(citizen.page.forms[0])


async def test_no_form_is_open_until_an_administrator_opens_it(town):
    model = await town.upload(PARTY.encode())
    citizen, admin, clerk = citizen_of(town), await town.admin(), await town.hire("clerk1")
    assert await citizen.get(FORM) == 404
    assert await clerk.post(f"/models/{model.id}/public", per_hour=5, megabytes=1) == 403
    await admin.get(f"/models/{model.id}/public")
    await admin.press("Open the form")
    assert await citizen.get(FORM) == 200
    await admin.press("Close the form")
    assert await citizen.press("Send", ANSWERS) == 404
    assert "Zoë Jansen" in citizen.page.xpath("//input/@value") and not await cases_of(town)


async def test_a_receipt_shows_the_models_status_only_and_goes_with_its_case(any_town):
    town, citizen = any_town, await opened(any_town)
    await citizen.press("Send", ANSWERS)
    receipt, other = citizen.path, citizen_of(town)
    assert await other.get(receipt) == 200
    assert "within two weeks" in other.text and "Zoë" not in other.response.text
    assert await other.get(receipt[:-1]) == 404
    async with MailServer(town.fleet):
        manager = await town.hire("manager1", "Manager")
        (item,) = await eventually(manager.offered)
        await manager.do(item, {"data/granted": "true", "data/reason": "An inside remark"})

        async def decided():
            return await other.get(receipt) and "Your request is granted." in other.text

        await eventually(decided)
    assert "inside remark" not in other.response.text
    assert (await town.api("DELETE", "/cases/1")).is_success
    assert await other.get(receipt) == 404
    assert not {"receipts", "attachments"} & (await row_counts(town.fleet, town.added.id)).keys()


async def test_a_cancelled_case_is_not_said_to_be_under_way(town):
    citizen = await opened(town)
    await citizen.press("Send", ANSWERS)
    await town.run(1, CancelCase())
    await citizen.get(citizen.path)
    assert "This case is closed." in citizen.text and "two weeks" not in citizen.text


async def test_sending_twice_makes_one_case_and_a_shared_address_gives_no_receipt_away(any_town):
    town, citizen = any_town, await opened(any_town)
    address, sent = str(citizen.response.url), typed_in(citizen) | ANSWERS | {"do": "submit"}
    files = {"data/plan": ("plan.txt", b"a plan")}
    replies = await asyncio.gather(*(citizen.http.post(FORM, data=sent, files=files) for _ in "ab"))
    replies.append(await citizen.http.post(FORM, data=sent, files=files))
    assert len({reply.headers["location"] for reply in replies}) == len(await cases_of(town)) == 1
    assert await citizen.post(FORM, **sent | {"data/street": "Quay"}) == 409
    assert typed_in(citizen)["data/street"] == "Quay" and len(await cases_of(town)) == 1
    await citizen.press("Send")
    neighbour = citizen_of(town)
    await neighbour.get(address)
    await neighbour.press("Send", ANSWERS)
    assert "Case number3" in neighbour.text


async def test_a_stranger_sets_only_what_the_form_asks(town):
    extra = "input:\n  fee: {type: integer, hidden: true, default: 40}\n"
    citizen = await opened(town, PARTY.replace("input:\n", extra))
    await citizen.press("Send", ANSWERS, {"data/plan": ("mine.txt", b"mine")})
    file = (await town.api("GET", "/cases/1")).json()["data"]["plan"]
    other = citizen_of(town)
    await other.get(FORM)
    await other.press("Send", ANSWERS | {"data/plan/id": file["id"], "data/plan/name": "a.txt"})
    assert "A file is no longer here" in other.text
    forged = {"data/fee": "0", "data/granted": "true", "reference": "mine", "data/plan/id": ""}
    await other.press("Send", forged | {"data/plan/name": ""})
    case = await town.case(2)
    assert "<fee>40</fee>" in case.data and "true" not in case.data and not case.reference


async def test_a_form_that_would_ask_for_a_hidden_variable_is_not_opened(town):
    await town.upload(PARTY.replace("day: date", "day: {type: date, hidden: true}").encode())
    reply = await town.api("PUT", "/specifications/street-party/public-form", json={})
    assert reply.is_client_error and "ask for day" in reply.text


async def test_each_limit_keeps_what_was_typed(town):
    citizen = await opened(town, per_hour=1, megabytes=1)
    await citizen.press("Send", ANSWERS, {"data/plan": ("plan.pdf", bytes(2**20 + 1))})
    assert "1 MB in all" in citizen.text and ANSWERS.items() <= typed_in(citizen).items()
    assert await citizen.press("Send", {"data/street": "x" * 100_001}) == 413
    citizen.http.cookies.clear()
    assert await citizen.press("Send", ANSWERS) == 403
    await citizen.press("Back to the form")
    await citizen.press("Send")
    assert "Thank you" in citizen.text
    with pytest.MonkeyPatch.context() as patch:  # so that the hour cannot turn meanwhile
        patch.setattr("marina_router.services.public_forms.now_ms", lambda: 1)
        await citizen.get(FORM)
        assert await citizen.press("Send", ANSWERS) == 429
    assert ANSWERS.items() <= typed_in(citizen).items() and len(await cases_of(town)) == 1


async def test_the_public_leaves_staff_their_quota_and_their_rate(town, monkeypatch):
    await town.fleet.change_settings(town.added.id, quotas=replace(Quotas(), open_cases=2))
    citizen, admin = await opened(town), await town.admin()
    assert await citizen.press("Send", ANSWERS) == 200
    await citizen.get(FORM)
    tokens_at = (await town.tenant()).traffic.tokens_at
    assert await citizen.press("Send", ANSWERS) == 429
    assert (await town.tenant()).traffic.tokens_at == tokens_at
    await admin.get(f"/launch/{town.model.id}")
    await admin.press("Launch case", ANSWERS)
    assert len(await cases_of(town)) == 2
    monkeypatch.setattr("marina_router.portal.public.limits._Bucket.take", lambda self: False)
    assert await citizen.press("Send") == 429
    assert "Mill Lane" in citizen.page.xpath("//input/@value") and await admin.get("/work") == 200
