import asyncio
from collections import Counter

import pytest

from marina.core.commands import Reannounce
from marina.core.events import ItemAssigned
from marina.core.items import Status
from marina.store.destinations import Destination, Kind, put_destination, remove_destination
from marina.store.steps import read_history
from marina_router.services import people
from marina_router.services.resourcing.allocators import allocator_for
from testbed.models import instances, list_type, model, net, offer, task

pytestmark = pytest.mark.asyncio(loop_scope="module")


def one_task(resourcing, **variables):
    flows, only = "start > A > end", task("A", resourcing=resourcing, writes="note")
    return model(net("Net", flows, only, inputs=variables, locals={"note": "string"}))


def two_tasks(second, flows="start > A > B > end", *more):
    tasks = task("A", resourcing=offer("Clerk")), task("B", resourcing=second), *more
    return model(net("Net", flows, *tasks))


def option(visitor, text):
    return {"to": visitor.page.xpath("string(//option[.=$text]/@value)", text=text)}


async def who_is_offered(*visitors):
    return [bool(await visitor.offered()) for visitor in visitors]


async def test_an_offer_follows_the_roles_members_as_they_come_and_go(any_town):
    town, admin = any_town, await any_town.admin()
    await town.upload(one_task(offer("Front office")))
    await town.launch()
    clerk = await town.hire("clerk1", "Back office")
    assert (await clerk.offered(), len(await admin.unassigned())) == ([], 1)
    await people_in(town, "clerk1", "front_office")
    assert (len(await clerk.offered()), await admin.unassigned()) == (1, [])
    await people_in(town, "clerk1")
    assert (await clerk.offered(), len(await admin.unassigned())) == ([], 1)


async def people_in(town, login, *roles):
    csv = f"login,roles\n{login},{'|'.join(roles) or '-'}\n".encode()
    await people.import_file(await town.tenant(), csv)


async def test_of_two_clerks_who_claim_at_once_exactly_one_gets_the_item(any_town):
    town = any_town
    await town.upload(one_task(offer("Clerk")))
    clerks = [await town.hire(f"clerk{n}", "Clerk") for n in (1, 2)]
    for acts in [("claim", "claim"), ("start", "start"), ("claim", "start")] * 2:
        number = await town.launch()
        (path,) = await clerks[0].offered()
        await asyncio.gather(
            *(c.post(f"{path}/{act}") for c, act in zip(clerks, acts, strict=True))
        )
        told_no = [bool(clerk.page.find_class("bad")) for clerk in clerks]
        has_it = [any(f"/{number}/" in one for one in await clerk.held()) for clerk in clerks]
        assert sorted(has_it) == [False, True]
        assert told_no == [not has for has in has_it]


async def test_participants_and_variables_name_who_is_offered_the_work(town):
    rule = offer(participants=["clerk1"], variables={"who": "participant", "team": "role"})
    await town.upload(one_task(rule, who="string", team="string"))
    staff = [await town.hire(f"clerk{n}", f"Team {n}") for n in (1, 2, 3, 4)]
    await town.launch("<Net><who>nobody, CLERK2</who><team>Team 3</team></Net>")
    assert await who_is_offered(*staff) == [True, True, True, False]


async def test_filters_narrow_an_offer(town):
    filters = {
        "CapabilityFilter": {"Capability": "German | French & ${skill}"},
        "OrgFilter": {"OrgGroup": "North"},
    }
    await town.upload(one_task(offer("Clerk", filters=filters), skill="string"))
    staff = [
        await town.hire("clerk1", "Clerk", capability=["German", "Law"], group=["North"]),
        await town.hire("clerk2", "Clerk", capability=["German"], group=["North"]),
        await town.hire("clerk3", "Clerk", capability=["French", "Law"], group=["South"]),
    ]
    await town.launch("<Net><skill>Law</skill></Net>")
    assert await who_is_offered(*staff) == [True, False, False]


async def test_a_filter_that_is_not_known_offers_the_work_to_nobody(town):
    await town.upload(one_task(offer("Clerk", filters={"HomeMade": {"a": "b"}})))
    clerk, admin = await town.hire("clerk1", "Clerk"), await town.admin()
    await town.launch()
    assert (await clerk.offered(), len(await admin.unassigned())) == ([], 1)


async def test_an_offer_to_very_many_names_still_fits_the_index(postgresql_town):
    town = postgresql_town
    names = [f"{n * 7919**5:x}" for n in range(600)]
    await town.upload(one_task(offer(participants=[*names, "clerk1"])))
    clerk = await town.hire("clerk1")
    await town.launch()
    assert len(await clerk.offered()) == 1


FOUR_EYES = offer("Clerk", constraints={"SeparationOfDuties": {"familiarTask": "A"}})


@pytest.mark.parametrize(
    ("second", "expected"), [(FOUR_EYES, [False, True]), (offer(familiar="A"), [True, False])]
)
async def test_four_eyes_and_retain_familiar_look_at_who_did_the_task(town, second, expected):
    await town.upload(two_tasks(second))
    first, other = [await town.hire(f"clerk{n}", "Clerk") for n in (1, 2)]
    await town.launch()
    await first.do((await first.offered())[0])
    await town.settled()
    assert await who_is_offered(first, other) == expected


async def test_four_eyes_holds_for_a_task_that_was_started_in_parallel(town):
    flows = "start > S > A, B > J > end"
    await town.upload(
        two_tasks(FOUR_EYES, flows, task("S", empty=True), task("J", join="and", empty=True))
    )
    clerk = await town.hire("clerk1", "Clerk")
    number = await town.launch()
    first, second = await clerk.offered()
    await clerk.post(f"{second}/start")
    started = clerk.path
    await clerk.do(first)
    await clerk.get(started)
    await clerk.press("Complete")
    assert "four eyes" in clerk.text
    assert (await town.case(number)).state == "running"


@pytest.mark.parametrize("allocator", ["RoundRobinByTime", "RoundRobinByLeastFrequency"])
async def test_round_robin_takes_everyone_in_turn(any_town, allocator):
    town = any_town
    await town.upload(one_task(offer("Clerk", allocator=allocator)))
    await people_in(town, "clerk1", "Clerk")
    await people_in(town, "clerk2", "Clerk")
    holders = [(await town.case(await town.launch())).items[0].holder for _ in range(4)]
    assert holders[:2] == holders[2:] and len(set(holders)) == 2


async def test_a_plain_offer_is_made_by_the_step_that_enables_the_item(town):
    await town.upload(two_tasks(offer("Clerk")))
    number = await town.launch()
    history, _ = await (await town.tenant()).read(read_history, number)
    assert [one.actor for one in history if type(one.event) is ItemAssigned] == ["test"]
    assert (await town.case(number)).items[0].offered == ('{"roles":["Clerk"]}',)


@pytest.mark.parametrize("allocator", ["RoundRobinByTime", "RoundRobinByLeastFrequency"])
async def test_round_robin_shares_a_burst_evenly(any_town, allocator):
    town = any_town
    await town.upload(one_task(offer("Clerk", allocator=allocator)))
    for login in ("clerk1", "clerk2", "clerk3"):
        await people_in(town, login, "Clerk")
    numbers = await asyncio.gather(*(town.launch() for _ in range(30)))
    holders = Counter([(await town.case(number)).items[0].holder for number in numbers])
    assert list(holders.values()) == [10, 10, 10]


async def test_two_routers_that_allocate_at_once_take_turns(postgresql_town):
    town = postgresql_town
    await town.upload(one_task(offer("Clerk", allocator="RoundRobinByTime")))
    tenants = [await router.tenant(town.added.name) for router in town.fleet.routers]
    candidates = [f"person:{number}" for number in range(40)]

    async def next_holder(tenant):
        allocator = allocator_for(tenant, town.model.id, "Task", "RoundRobinByTime")
        async with allocator.choosing(candidates) as holder:
            return holder

    holders = await asyncio.gather(*(next_holder(one) for one in tenants for _ in range(20)))
    assert sorted(holders) == sorted(candidates)


async def test_the_shortest_queue_evens_out_a_burst(town):
    await town.upload(one_task(offer("Clerk", allocator="ShortestQueue")))
    await people_in(town, "clerk1", "Clerk")
    numbers = [await town.launch() for _ in range(3)]
    await people_in(town, "clerk2", "Clerk")
    numbers += await asyncio.gather(*(town.launch() for _ in range(9)))
    holders = Counter([(await town.case(number)).items[0].holder for number in numbers])
    assert list(holders.values()) == [6, 6]


async def test_the_system_allocates_at_random_and_starts_and_does_so_once(town):
    await town.upload(one_task(offer("Clerk", allocator="RandomChoice", start="system")))
    await people_in(town, "clerk1", "Clerk")
    await people_in(town, "clerk2", "Clerk")
    numbers = await asyncio.gather(*(town.launch() for _ in range(30)))
    items = [(await town.case(number)).items[-1] for number in numbers]
    assert {item.status for item in items} == {Status.EXECUTING}
    assert {item.started_by for item in items} == {"clerk1", "clerk2"}
    await town.run(numbers[0], Reannounce())
    await town.settled()
    assert (await town.case(numbers[0])).items[-1] == items[0]


@pytest.mark.parametrize(("allocator", "held", "offered"), [("", 1, 2), ("RandomChoice", 3, 0)])
async def test_instances_are_shared_unless_the_task_was_allocated(town, allocator, held, offered):
    many = task("A", instances=instances("all"), resourcing=offer("Clerk", allocator=allocator))
    root = net("Net", "start > A > end", many, inputs={"all": "List"})
    await town.upload(model(root, schema=list_type()))
    clerk = await town.hire("clerk1", "Clerk")
    await town.launch(f"<Net><all>{'<item>x</item>' * 3}</all></Net>")
    await clerk.get("/work")
    await clerk.press("Start")
    assert (len(await clerk.held()), len(await clerk.offered())) == (held, offered)


async def test_a_draft_survives_release_and_delegation(town):
    await town.upload(one_task(offer("Clerk", privileges=["canDelegate", "canDeallocate"])))
    first, other = await town.hire("clerk1", "Clerk"), await town.hire("clerk2")
    number = await town.launch()
    await first.post(f"{(await first.offered())[0]}/start")
    await first.press("Save draft", {"data/note": "half done"})
    await first.press("Release")
    await first.post(f"{(await first.offered())[0]}/start")
    await first.press("Delegate", option(first, "clerk2"))
    assert await first.held() == []
    await other.get((await other.held())[0])
    await other.press("Complete")
    assert "<note>half done</note>" in (await town.case(number)).data


async def test_what_the_model_does_not_grant_is_refused(town):
    await town.upload(one_task(offer("Clerk", privileges=["canSuspend"])))
    clerk = await town.hire("clerk1", "Clerk")
    number = await town.launch()
    await clerk.post(f"{(await clerk.offered())[0]}/start")
    path = clerk.path
    for act in ("release", "skip", "delegate", "offer"):
        await clerk.post(f"{path}/{act}", to="admin")
        assert clerk.page.find_class("bad") and await clerk.held() == [path]
    await clerk.post(f"{path}/suspend")
    assert (await town.case(number)).items[-1].status is Status.SUSPENDED
    await clerk.press("Resume")
    await clerk.press("Complete")
    assert (await town.case(number)).state == "completed"


async def test_an_administrator_hands_out_manual_work_that_has_no_rule(any_town):
    town = any_town
    tasks = task("S", empty=True), task("Robot", automated=True)
    await town.upload(model(net("Net", "start > S > A, B, Robot > end", *tasks)))
    clerk, admin = await town.hire("clerk1", "Clerk"), await town.admin()
    await town.launch()
    first, second = await admin.unassigned()
    await admin.get(first)
    await admin.press("Assign", option(admin, "clerk1"))
    await admin.get(second)
    await admin.press("Offer", option(admin, "Clerk"))
    assert (await clerk.held(), await clerk.offered()) == ([first], [second])
    assert await admin.unassigned() == []


async def test_a_models_unknown_names_are_mapped_and_waiting_work_follows(town):
    record = await town.upload(one_task(offer("RO-1", participants=["PA-2"])))
    staff = [await town.hire("clerk1", "Clerk"), await town.hire("clerk2")]
    admin = await town.admin()
    await town.launch()
    await admin.get(f"/models/{record.id}/people")
    ids = {option.text: option.get("value") for option in admin.page.iter("option")}
    await admin.press("Save mapping", {"to0": ids["Clerk"], "to1": ids["clerk2"]})
    assert await who_is_offered(*staff) == [True, True]
    await admin.press("Save mapping", {"to0": ""})
    assert await who_is_offered(*staff) == [False, True]


async def test_the_work_of_someone_who_is_removed_is_offered_again(town):
    await town.upload(one_task(offer("Clerk")))
    leaver, other = [await town.hire(f"clerk{n}", "Clerk") for n in (1, 2)]
    admin = await town.admin()
    await town.launch()
    await leaver.post(f"{(await leaver.offered())[0]}/start")
    await admin.get("/people?q=clerk1")
    await admin.get(admin.page.xpath("//td/a/@href")[0].partition(town.added.name)[2])
    await admin.press("Remove")
    assert len(await other.offered()) == 1
    await leaver.get("/work")
    assert leaver.path == "/login"


async def test_with_an_outside_worklist_nothing_is_offered_here(town):
    await town.upload(one_task(offer("Clerk")))
    clerk, admin = await town.hire("clerk1", "Clerk"), await town.admin()
    await town.launch()
    (earlier,) = await clerk.offered()
    # Marina refuses to call its own port, so nothing is sent.
    service = Destination(Kind.SERVICE, "DefaultWorklist", f"{town.fleet.url}/outside")
    added = await (await town.tenant()).change(put_destination, service)
    later = await town.launch()
    assert (await clerk.offered(), await admin.unassigned()) == ([], [])
    assert "goes to an outside worklist" in clerk.text
    await clerk.post(f"{earlier}/claim")
    await admin.post(f"{earlier}/claim")
    assert await clerk.held() == await admin.held() == []
    assert (await town.case(later)).items[0].offered == ()
    await (await town.tenant()).change(remove_destination, added)
    assert len(await admin.unassigned()) == 1
    await admin.press("Apply")
    assert len(await clerk.offered()) == 2


async def test_a_list_of_offers_goes_on_page_by_page(any_town):
    town = any_town
    await town.upload(one_task(offer(variables={"team": "role"}), team="string"))
    clerk = await town.hire("clerk1", "0", "1")
    await asyncio.gather(*(town.launch(f"<Net><team>{n % 3}</team></Net>") for n in range(45)))
    first = await clerk.offered()
    await clerk.get("/work" + clerk.page.xpath("//a[@rel='next']/@href")[0])
    assert len({*first, *clerk.listed("Offered to you")}) == 30
    assert not clerk.page.xpath("//a[@rel='next']")
