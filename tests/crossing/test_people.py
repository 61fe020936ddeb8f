"""Four eyes and removed people, against offline work and skipping."""

import pytest

from testbed.models import model, net, offer, task
from tests.crossing.permit import call, complete, give_back, item_of, take_to_phone

pytestmark = pytest.mark.asyncio(loop_scope="module")

APART = offer("Clerk", constraints={"SeparationOfDuties": {"familiarTask": "Check"}})
PARALLEL = model(
    net(
        "Both",
        "start > Open > Check > Close > end; Open > Approve > File > Close",
        task("Open", empty=True),
        task("Check", resourcing=offer("Clerk")),
        task("Approve", resourcing=APART),
        task("File", resourcing=offer("Clerk")),
        task("Close", join="and"),
    )
)


async def test_a_phone_cannot_return_what_four_eyes_has_barred_since(town):
    await town.upload(PARALLEL)
    ann, case = await town.hire("ann", "Clerk"), await town.launch()
    checkout, token, _ = await take_to_phone(town, ann, "ann", case, "Approve")
    await complete(town, case, "Check", "ann")
    refused = (await give_back(town.stranger(), checkout, "Approve", {}, token)).json()
    assert "four eyes" in refused["message"] and refused["kept"]


async def test_whom_four_eyes_bars_cannot_skip_the_task_either(town):
    await town.upload(PARALLEL)
    case = await town.launch()
    await complete(town, case, "Check", "admin")
    refused = await call(town, "POST", f"/items/{case}:Approve/skip", {"person": "admin"}, 403)
    assert "four eyes" in refused["detail"]


async def test_a_removed_persons_offline_work_is_offered_again(town):
    await town.upload(PARALLEL)
    ann, case = await town.hire("ann", "Clerk"), await town.launch()
    await town.enrol("bob", "Clerk")
    checkout, token, _ = await take_to_phone(town, ann, "ann", case, "Approve")
    await call(town, "DELETE", "/people/ann")

    assert (await give_back(ann, checkout, "Approve", {}, token)).json()["kept"]
    assert (await call(town, "GET", f"/checkouts/{checkout}"))["state"] == "revoked"
    await complete(town, case, "Approve", "bob")
    await item_of(town, case, "File")
