"""Full quotas, against what adds cases or bytes by another way than a launch or a step."""

from types import SimpleNamespace

import pytest

from marina.store.storage import add_bytes
from marina.store.tenants import Quotas
from testbed.fleet import eventually
from tests.crossing.permit import call, complete, give_back, item_of, launch, permit, take_to_phone
from tests.management import test_storage
from tests.portal.test_editor import TEXT, reopen, start

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_start_message_over_the_quota_is_refused_and_not_kept(town):
    await town.upload(b"model: order\nstart_message: ordered\ntasks:\n  Ship: {}\n")
    await town.fleet.change_settings(town.added.id, quotas=Quotas(open_cases=1))
    await call(town, "POST", "/messages", {"name": "ordered", "key": "A"})
    refused = await town.api("POST", "/messages", json={"name": "ordered", "key": "B"})
    assert "at most 1 open cases" in refused.text
    assert not (await call(town, "GET", "/messages"))["items"]


async def test_a_phone_returns_its_work_once_there_is_room_again(town):
    await town.upload(permit())
    ann, case = await town.hire("ann", "Clerk"), await launch(town)
    await complete(town, case, "Check", "ann")
    checkout, _, _ = await take_to_phone(town, ann, "ann", case, "Visit")
    work = (ann, checkout, "Visit", {"data/seen": "A shed " * 2000})

    await town.fleet.change_settings(town.added.id, quotas=Quotas(storage_bytes=1))
    refused = await town.api("POST", f"/cases/{case}/notes", json={"text": "Call first"})
    assert "storage quota" in refused.text
    await give_back(*work)  # an engine may not have heard of the quota yet
    await town.fleet.change_settings(town.added.id, quotas=Quotas())

    assert (await give_back(*work)).is_success
    assert "A shed" in (await call(town, "GET", f"/cases/{case}"))["data"]["seen"]


async def test_check_outs_returns_and_drafts_count_until_they_are_deleted(town):
    await town.upload(permit())
    ann, case = await town.hire("ann", "Clerk"), await launch(town)
    await town.settled()
    await ann.post(f"{(await ann.offered())[0]}/start")
    for text in ("long " * 2000, "short"):
        await ann.press("Save draft", {"data/remark": text})
        await counted_exactly(town.fleet, town.added.id)
    await ann.press("Complete")
    checkout, _, _ = await take_to_phone(town, ann, "ann", case, "Visit")
    await call(town, "POST", f"/checkouts/{checkout}/revoke")
    before = await counted_exactly(town.fleet, town.added.id)

    await town.fleet.change_settings(town.added.id, quotas=Quotas(storage_bytes=before))
    visit = await item_of(town, case, "Visit")
    refused = await town.api("POST", f"/items/{visit['id']}/checkout", json={"person": "ann"})
    assert "storage quota" in refused.text
    for _ in range(2):
        assert (await give_back(ann, checkout, "Visit", {"data/seen": "x" * 9000})).json()["kept"]
    assert await counted_exactly(town.fleet, town.added.id) > before + 9000

    await call(town, "POST", f"/cases/{case}/cancel")
    await call(town, "DELETE", f"/cases/{case}")
    assert await counted_exactly(town.fleet, town.added.id) < before


async def test_an_open_case_gets_its_letter_when_the_storage_is_full(town):
    await town.upload(permit())
    for login in ("ann", "bo"):
        await town.enrol(login, "Clerk")
    await complete(town, case := await launch(town), "Check", "ann")
    await complete(town, case, "Visit", "ann", {"seen": "A shed"})
    await call(town, "POST", "/messages", {"name": "paid", "data": {"amount": 80}})
    await item_of(town, case, "Approve")
    await town.fleet.database.write(add_bytes, {town.added.id: Quotas().storage_bytes})
    await complete(town, case, "Approve", "bo")

    async def ended():
        return (await town.case(int(case))).ended_at

    await eventually(ended)
    assert (await call(town, "GET", f"/cases/{case}"))["data"]["letter"]["name"] == "letter.pdf"


async def test_a_models_draft_that_does_not_fit_leaves_the_saved_one(town):
    tab = await start(town)
    await tab.save(TEXT)
    await town.fleet.change_settings(town.added.id, quotas=Quotas(storage_bytes=1))
    refused = await tab.post("save", text=TEXT + "# more", seen=tab.seen, revision="one.2")
    assert refused.is_client_error and "storage quota" in refused.text
    assert (await reopen(town, tab)).text == TEXT


async def counted_exactly(fleet, tenant_id):
    return await test_storage.counted_exactly(SimpleNamespace(fleet=fleet, id=tenant_id))
