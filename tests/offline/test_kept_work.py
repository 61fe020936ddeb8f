"""Work that comes back when its reservation is over, such as that of a removed person."""

import pytest
from sqlalchemy import update

from marina.store.checkouts import checkouts
from testbed.models import model, net, offer, task
from tests.crossing.permit import call, complete, give_back, item_of, take_to_phone

pytestmark = pytest.mark.asyncio(loop_scope="module")

CLERK = offer("Clerk")
ROUNDS = model(
    net(
        "Rounds",
        "start > Plan > Visit > Note > Judge > Plan, end",
        task("Plan", empty=True),
        task("Note", resourcing=CLERK),
        task("Visit", writes="seen", resourcing=CLERK),
        task(
            "Judge",
            resourcing=offer("Judge"),
            when={"Plan": "/Rounds/seen = 'again'"},
            default="end",
        ),
        locals={"seen": "string=nothing"},
    )
)
NESTED = model(
    net("Outer", "start > Inner > File > end", task("Inner", subnet="Sub")),
    net(
        "Sub",
        "start > Visit > Note > end",
        task("Note", resourcing=CLERK),
        task("Visit", writes="seen", resourcing=CLERK),
        locals={"seen": "string=nothing"},
    ),
)


async def gone_offline(town, document=ROUNDS):
    await town.upload(document)
    ann, case = await town.hire("ann", "Clerk"), await town.launch()
    await town.settled()
    checkout, token, key = await take_to_phone(town, ann, "ann", case, "Visit")
    return ann, case, checkout, token, key


async def kept_of(town, checkout):
    returns = (await call(town, "GET", f"/checkouts/{checkout}"))["returns"]
    return [f"/checkouts/{checkout}/returns/{one['id']}" for one in returns]


@pytest.mark.parametrize("token_is", ["older than the password", "not recorded"])
async def test_a_removed_persons_phone_hands_its_work_to_an_administrator(town, token_is):
    ann, case, checkout, token, key = await gone_offline(town)
    bob, admin = await town.hire("bob", "Clerk"), await town.admin()
    keys = f"/phone/keys/{(await ann.http.get('/phone/session')).json()['login']['id']}"
    assert await admin.get(keys) == 404
    if token_is == "not recorded":
        await town.fleet.database.write(lambda c: c.execute(update(checkouts).values(tokens="")))
    else:
        await call(
            town, "POST", "/people", {"items": [{"login": "ann", "password": "n3w-one" * 3}]}
        )
        assert (await give_back(ann, checkout, "Visit", {}, token)).status_code == 401
    await call(town, "DELETE", "/people/ann")
    assert (await admin.http.get(keys)).json() == {"key": key} and await bob.get(keys) == 403

    work = (ann, checkout, "Visit", {"data/seen": "A shed"})
    assert (await give_back(*work, "wrong")).status_code == 401
    assert (await give_back(*work, token)).json()["kept"]
    assert (await call(town, "GET", f"/cases/{case}"))["data"]["seen"] == "nothing"
    await town.settled()
    await bob.post(f"{(await bob.offered())[0]}/start")
    (kept,) = await kept_of(town, checkout)
    assert await bob.post(f"{kept.replace('checkouts', 'offline')}/apply") == 403

    await admin.get("/work")
    assert "Apply or discard it" in admin.text
    await admin.get(f"/offline/{checkout}")
    assert "A shed" in admin.text
    await admin.press("Apply")
    assert (await call(town, "GET", f"/cases/{case}"))["data"]["seen"] == "A shed"
    assert "Done offline by ann" in (await town.api("GET", f"/cases/{case}/history")).text
    assert (await call(town, "POST", f"{kept}/apply"))["repeated"]
    await call(town, "DELETE", kept, status=409)
    assert not (await call(town, "GET", "/checkouts?kept=true"))["items"]
    await complete(town, case, "Note", "bob")


async def test_kept_work_does_not_go_to_a_later_round_and_can_be_discarded(town):
    ann, case, checkout, _, _ = await gone_offline(town)
    await town.enrol("bob", "Clerk", "Judge")
    await call(town, "POST", f"/checkouts/{checkout}/revoke")
    await give_back(ann, checkout, "Visit", {"data/seen": "A shed"})
    await complete(town, case, "Visit", "bob", {"seen": "again"})
    for name in ("Note", "Judge"):
        await complete(town, case, name, "bob")
    await item_of(town, case, "Visit")

    (kept,) = await kept_of(town, checkout)
    assert "has gone on" in (await call(town, "POST", f"{kept}/apply", status=409))["detail"]
    assert [one["kept"] for one in (await call(town, "GET", "/checkouts?kept=true"))["items"]] == [
        True
    ]
    await call(town, "DELETE", kept)
    assert await kept_of(town, checkout) == []


async def test_kept_work_of_a_subnet_is_applied_there(town):
    await town.upload(NESTED)
    ann, case = await town.hire("ann", "Clerk"), await town.launch()
    await town.settled()
    path = f"/items/{(await item_of(town, case, 'Visit'))['id']}/checkout"
    checkout = (await call(town, "POST", path, {"person": "ann", "exit": "Note"}))["id"]
    await call(town, "POST", f"/checkouts/{checkout}/revoke")
    await give_back(ann, checkout, "Visit", {"data/seen": "A shed"})
    (kept,) = await kept_of(town, checkout)
    assert (await call(town, "POST", f"{kept}/apply"))["steps"] == 1
    await complete(town, case, "Note", "ann")
