"""Titles, notes, stand-ins and acting on many items, over plain HTTP."""

import asyncio

import pytest

from marina.core.commands import UpdateCaseData
from marina.core.refusals import Refusal
from marina.store.erasure import delete_cases
from marina.store.notes import count_notes
from marina.store.storage import add_bytes
from marina_router.services.people import organisation_of
from testbed.fleet import eventually
from testbed.models import model, net, offer, task

pytestmark = pytest.mark.asyncio(loop_scope="module")

REQUEST = """
model: request
types:
  Person: {name: text, town: text}
input:
  secret: {type: text, hidden: true}
  cost: integer
  who: Person
  by: date
tasks:
  Check: {role: Clerk, reads: [secret, cost, who], due: $by}
  Decide: {role: Manager, not_by: Check, reads: [who]}
"""


def request(name, by="2099-01-01"):
    who = f"<who><name>{name}</name><town>Ede</town></who>"
    return f"<request><secret>hush</secret><cost>12</cost>{who}<by>{by}</by></request>"


async def titles(visitor, address="/work"):
    await visitor.get(address)
    return [one.text for one in visitor.page.xpath("//td/span[@class='about']")]


async def id_of(town, login):
    return (await organisation_of(await town.tenant())).by_login[login].id


async def test_a_title_is_what_the_form_shows_and_follows_a_correction(town):
    await town.upload(REQUEST.encode())
    clerk, number = await town.hire("clerk1", "Clerk"), await town.launch(request("Jansen"))
    assert await titles(clerk) == ["Jansen · Ede · 12"]
    await town.run(number, UpdateCaseData(request("&lt;Smit&gt;")))
    assert await titles(clerk) == ["<Smit> · Ede · 12"]


async def test_a_model_sets_titles_and_instances_look_different(town):
    text = """
model: request
item_title: Party of {host}
types: {Guests: {guest: list of text}}
input: {host: text, guests: Guests}
tasks:
  Plan: {role: Clerk, item_title: "{{Plan}} for {host}"}
  Invite: {role: Clerk, for_each: guest in guests.guest, reads: [guest]}
"""
    with pytest.raises(Refusal, match=r"\{host\.name\}, which is no variable"):
        await town.upload(text.replace("of {host}", "of {host.name}").encode())
    await town.upload(text.encode())
    clerk = await town.hire("clerk1", "Clerk")
    launched = await town.api(
        "POST",
        "/cases",
        json={
            "specification": "request",
            "data": {"host": "Ann", "guests": {"guest": ["Bo", "Cy"]}},
        },
    )
    assert launched.status_code == 201, launched.text
    await eventually(clerk.offered)
    assert await titles(clerk) == ["{Plan} for Ann"]
    await clerk.do((await clerk.offered())[0])
    assert await titles(clerk) == ["Party of Ann"]
    await clerk.press("Start")
    assert await titles(clerk) == ["Bo · Party of Ann", "Cy · Party of Ann"]


async def test_the_list_is_searched_filtered_and_counted_with_the_most_urgent_first(any_town):
    town = any_town
    await town.upload(REQUEST.encode())
    clerk = await town.hire("clerk1", "Clerk")
    for name, by in (("Late", "2099-01-01"), ("Müller", "2020-01-01"), ("Middle", "2098-01-01")):
        await town.launch(request(name, by))

    async def names(query=""):
        return [one.split()[0] for one in await titles(clerk, f"/work?{query}")]

    assert await names() == ["Müller", "Middle", "Late"]
    assert "All 3 Overdue 1 Due within 2 days 1 New 3" in clerk.text
    await clerk.press("Mark all as seen")
    await town.launch(request("Fresh"))
    assert await names("show=new") == ["Fresh"]
    assert await names("show=overdue") == ["Müller"]
    assert await names("sort=newest") == ["Fresh", "Middle", "Müller", "Late"]
    await eventually(lambda: names("q=MULL"))
    assert (await names("q=MULL"), await names("q=3")) == (["Müller"], ["Middle"])
    assert await names("q=hush") == await names("task=Decide") == await names("q=!") == []


async def test_a_clerk_finds_an_item_only_by_what_it_shows(any_town, monkeypatch):
    town = any_town
    text = """
model: request
types:
  Person: {name: text, town: text}
input: {who: Person, Who: text, illness: text, street: text}
tasks:
  Check: {role: Clerk, reads: {name: who.name}, item_title: "{name} in {street}"}
"""
    await town.upload(text.encode())
    clerk, admin = await town.hire("clerk1", "Clerk"), await town.admin()
    data = {"who": {"name": "Jansen", "town": "Ede"}, "Who": "Smit", "illness": "gout"}
    case = {"specification": "request", "reference": "BP-0042", "data": data | {"street": "Dam"}}
    assert (await town.api("POST", "/cases", json=case)).status_code == 201
    await eventually(lambda: titles(admin, "/work/all?q=gout"))
    words = ("jans", "0042", "dam jansen bp", "ede", "smit", "gout", "jansen gout")

    async def found():
        return [one for one in words if await titles(clerk, f"/work?q={one}")]

    assert await found() == ["jans", "0042", "dam jansen bp"]
    monkeypatch.setattr("marina.store.queues._CHECKED", 0)  # as on a long list
    assert await found() == ["jans", "0042", "dam jansen bp"]
    await town.api("PUT", "/rights", json={"role": "Clerk", "look_up": ["request"]})
    assert await found() == list(words)


async def test_old_work_is_new_to_whoever_is_handed_it(any_town):
    town = any_town
    await town.upload(REQUEST.encode())
    clerk, admin = await town.hire("clerk1", "Clerk"), await town.admin()
    for name in ("Handed", "Claimed"):
        await town.launch(request(name))
    await eventually(lambda: titles(clerk, "/work?q=2"))
    await clerk.get("/work")
    handed, claimed = clerk.page.xpath("//*[@name='item']/@value")
    await clerk.press("Mark all as seen")
    await clerk.post("/work/selected/claim", item=claimed)
    await admin.post("/work/selected/assign", item=handed, to=await id_of(town, "clerk1"))
    assert await titles(clerk, "/work?show=new") == ["Handed · Ede · 12"]
    assert "New 1" in clerk.text and "New" in "".join(clerk.page.xpath("//tbody//text()"))
    await clerk.press("Mark all as seen")
    assert await titles(clerk, "/work?show=new") == []


async def test_assigning_a_workers_task_says_that_it_is_for_a_program(town):
    await town.upload(b"model: m\ntasks: {Order: {by: worker}}")
    await town.enrol("clerk1", "Clerk")
    await town.launch()
    admin = await town.admin()
    await admin.get("/work/all")
    shown = admin.page.xpath("//*[@name='item']/@value")
    await admin.post("/work/selected/assign", item=shown, to=await id_of(town, "clerk1"))
    assert "assigned 0 of 1" in admin.text and "is for a program" in admin.text


async def test_several_are_assigned_at_once_but_not_what_was_taken_meanwhile(town):
    await town.upload(REQUEST.encode())
    one, other = await town.hire("clerk1", "Clerk"), await town.hire("clerk2", "Clerk")
    for name in "ABC":
        await town.launch(request(name))
    admin = await town.admin()
    await admin.get("/work/all?sort=newest")
    shown = admin.page.xpath("//*[@name='item']/@value")
    await one.post(f"{(await one.offered())[0]}/claim")
    await admin.post("/work/selected/assign", item=shown, to=await id_of(town, "clerk2"))
    assert "assigned 2 of 3 work items to clerk2. For 1: It has changed hands" in admin.text
    assert admin.response.url.query == b"sort=newest"
    assert (len(await one.held()), len(await other.held())) == (1, 2)
    await other.get("/work")
    held = other.page.xpath("//*[@name='item']/@value")
    await one.post("/work/selected/claim", item=held)
    assert "claimed 0 of 2" in one.text and len(await other.held()) == 2


async def test_notes_are_added_once_are_all_kept_and_go_with_their_case(any_town):
    town = any_town
    await town.upload(REQUEST.encode())
    clerk, outsider = await town.hire("clerk1", "Clerk"), await town.hire("other1")
    number = await town.launch(request("Jansen"))
    path, (item,) = f"/cases/{number}/notes", await clerk.offered()
    await clerk.get(item)
    await clerk.press("Add note", {"note": "<b>Called</b>"})
    assert "<b>Called</b>" in clerk.text
    await outsider.post(f"{item}/notes", note="Not mine")
    sent = await asyncio.gather(*(town.api("POST", path, json={"text": f"{n}"}) for n in range(5)))
    assert {one.status_code for one in sent} == {201}
    first = (await town.api("GET", path, params={"limit": 4})).json()
    rest = (await town.api("GET", path, params={"cursor": first["next_cursor"]})).json()
    notes = first["items"] + rest["items"]
    assert sorted(one["text"] for one in notes) == [*"01234", "<b>Called</b>"]
    assert notes[-1]["author"] == "clerk1"
    assert (await town.api("POST", "/cases/99/notes", json={"text": "x"})).status_code == 404

    await clerk.get(item)
    await town.api("POST", f"/cases/{number}/cancel")
    await clerk.press("Add note", {"note": "Typed too late"})
    assert "Typed too late" in clerk.response.text
    database, tenant_id = town.fleet.database, town.added.id
    await database.write(delete_cases, tenant_id, [number])
    assert await database.read(count_notes, tenant_id, {number}) == {}


async def test_a_stand_in_does_the_work_of_one_who_is_away_except_for_four_eyes(town):
    await town.upload(REQUEST.encode())
    boss, deputy = (
        await town.hire("boss1", "Manager", "Staff"),
        await town.hire("dep1", "Clerk", "Staff"),
    )
    clerk = await town.hire("clerk1", "Clerk")
    for checker in (clerk, deputy, clerk, deputy):
        await town.launch(request("Jansen"))
        await checker.do((await checker.offered())[0])
    free, barred, held, held_and_barred = await boss.offered()
    await boss.post("/work/selected/claim", item=[f"{one[6:]}/" for one in (held, held_and_barred)])
    away = f"/away/{await id_of(town, 'boss1')}"
    assert await deputy.get(away) == 403
    await boss.post(away, stand_in=await id_of(town, "clerk1"))
    assert "Choose a stand-in" in boss.text
    await boss.post(away, stand_in=await id_of(town, "dep1"), first_day="2099-01-01")
    assert await deputy.offered() == []
    await boss.post(away, stand_in=await id_of(town, "dep1"))

    assert await deputy.offered() == [free]
    assert deputy.listed("With those who are away") == [held, held_and_barred]
    assert await deputy.get(barred) == 404
    await deputy.post(f"{held_and_barred}/claim")
    assert "four eyes" in deputy.text
    await deputy.post(f"{held}/claim")
    await deputy.do(held)
    assert (await town.case(3)).performers["Decide"] == [f"person:{await id_of(town, 'dep1')}"]
    await boss.post(f"{away}/end")
    assert await deputy.offered() == [] and await deputy.get(held_and_barred) == 404


async def test_the_system_allocates_nothing_to_one_who_is_away(town):
    rule = offer("Clerk", allocator="RoundRobinByTime")
    await town.upload(model(net("Net", "start > A > end", task("A", resourcing=rule))))
    one, other = await town.hire("clerk1", "Clerk"), await town.hire("clerk2", "Clerk")
    await one.post(f"/away/{await id_of(town, 'clerk1')}", stand_in=await id_of(town, "clerk2"))
    for _ in range(3):
        await town.launch()
    assert (len(await one.held()), len(await other.held())) == (0, 3)


async def test_an_unsound_upload_is_no_success_and_stays_marked(any_town):
    admin = await any_town.admin()
    stuck = net(
        "Net", "start > A > B > D > end; A > C > D", task("A", split="xor"), task("D", join="and")
    )
    await admin.post("/models", files={"file": ("stuck.yawl", model(stuck))})
    assert "Uploaded" in admin.page.xpath("string(//*[@role='alert'])")
    assert not admin.page.xpath("//*[contains(@class, 'notice good')]")
    await admin.get(admin.path)
    assert "This model is unsound" in admin.text
    await admin.get("/models")
    assert "Unsound" in admin.text


async def test_keeping_cases_for_less_long_has_to_be_confirmed(town):
    admin = await town.admin()

    async def kept_after(button, **typed):
        await admin.press(button, typed)
        return (await town.tenant()).record.settings.keep_finished_days

    await admin.get("/settings")
    assert await kept_after("Save settings", days="30") is None
    assert await kept_after("Save and delete", days="3") is None
    assert await kept_after("Save and delete") == 3
    assert await kept_after("Save settings", days="60") == 60


async def test_an_administrator_sees_how_much_storage_is_used(town):
    admin, tenant = await town.admin(), await town.tenant()
    await town.fleet.database.write(add_bytes, {tenant.id: 1250 * 2**20})
    await admin.get("/settings")
    assert "take 1,250 of 20,480 MiB" in admin.text and "storage is full" not in admin.text
    await town.fleet.database.write(add_bytes, {tenant.id: 20 * 2**30})
    await admin.get("/settings")
    assert "storage is full" in admin.text


async def test_the_editors_ids_are_not_shown_and_offline_is_offered_only_where_it_works(town):
    role = "RO-4ed64ae5-32ff-49fc-8129-8deff0a1b2c3"
    tasks = [task(f"{name}_3", name=f"Task {name}", resourcing=offer(role)) for name in "ABC"]
    record = await town.upload(model(net("Net", "start > A_3 > B_3 > C_3 > end", *tasks)))
    admin, number = await town.admin(), await town.launch()
    (item,) = await admin.unassigned()
    tabs = [f"/models/{record.id}/{tab}" for tab in ("people", "partitions", "plan")]
    for path in (*tabs, f"/cases/{number}/timeline", item):
        await admin.get(path)
        assert "RO-" not in admin.text and "_3" not in admin.text, path
    assert "Take offline" in admin.text
    await admin.post(f"/cases/{number}/state/suspend")
    await admin.get(item)
    assert "Take offline" not in admin.text


async def test_the_next_item_is_not_one_of_a_suspended_case(town):
    await town.upload(REQUEST.encode())
    clerk, admin = await town.hire("clerk1", "Clerk"), await town.admin()
    first, second = await town.launch(request("A")), await town.launch(request("B"))
    await clerk.post("/work/next")
    assert clerk.path.startswith(f"/work/{first}/")
    await admin.post(f"/cases/{first}/state/suspend")
    await clerk.post("/work/next")
    assert clerk.path.startswith(f"/work/{second}/")
