import asyncio
from copy import copy

import pytest

from marina.core.commands import CancelCase, Launch, StartItem
from marina.core.items import Actor
from marina.core.refusals import Cause, Refusal
from marina.core.views import Reply
from marina.store.specifications import read_admissions
from marina.store.tenants import Quotas
from marina_engine import cache
from marina_router.routing import fan_out
from marina_router.services import cases, specifications
from testbed.fleet import Fleet, eventually
from testbed.models import model, net, task, timer
from tests.engine.driving import CALLER, COUNTER, TenantDriver


async def refusal_of(work):
    with pytest.raises(Refusal) as refused:
        await work
    return refused.value


async def test_two_tenants_each_have_a_case_1_and_see_only_their_own_on_both_engines(driver):
    other = await TenantDriver.open(driver.fleet, "urk")
    assert [await driver.launch() for _ in range(6)] == [1, 2, 3, 4, 5, 6]
    assert [await other.launch() for _ in range(2)] == [1, 2]
    await other.count_to(1, 77)

    assert {(await driver.place(n)).engine_id for n in range(1, 7)} == set(driver.fleet.engines)
    assert "<n>0</n>" in (await driver.view(1)).data
    for one, numbers in ((driver, [1, 2, 3, 4, 5, 6]), (other, [1, 2])):
        for listing in (fan_out.open_cases, fan_out.live_items):
            found = await listing(await one.tenant())
            assert [case.number for case in found] == numbers
            assert {case.specification_id for case in found} == {one.specification.id}
    assert (await refusal_of(other.view(3))).message == "There is no case 3."


@pytest.mark.parametrize("page_bytes", [1, 100_000])
async def test_a_list_longer_than_a_page_is_complete(driver, monkeypatch, page_bytes):
    monkeypatch.setattr("marina_engine.listing._PAGE_BYTES", page_bytes)
    monkeypatch.setattr("marina_engine.listing._CASES_PER_PAGE", 4)
    monkeypatch.setattr("marina_engine.listing._SNAPSHOTS_PER_PAGE", 4)
    numbers = sorted(await asyncio.gather(*(driver.launch() for _ in range(24))))
    for listing in (fan_out.open_cases, fan_out.live_items):
        found = await listing(await driver.tenant())
        assert [case.number for case in found] == numbers


async def test_a_list_fails_rather_than_leave_out_an_engine(driver, monkeypatch):
    monkeypatch.setattr("marina.runtime.retry.HOLD_SECONDS", 0.2)
    await driver.fleet.stop_engine((await driver.place(await driver.launch())).engine_id)
    refusal = await refusal_of(fan_out.open_cases(await driver.tenant()))
    assert refusal.cause is Cause.UNAVAILABLE


async def test_a_repeated_request_gets_its_first_reply_even_after_a_restart(driver):
    number = await driver.launch()
    once = cases.IdempotentRequest("the same")
    replies = await asyncio.gather(*(driver.run(number, StartItem(":Add"), once) for _ in range(3)))
    await driver.run(number, CancelCase())
    await driver.fleet.restart()
    replies.append(await driver.run(number, StartItem(":Add"), once))
    assert replies == [replies[0]] * 4
    assert replies[0].items[0].id == ".1:Add"


async def test_an_original_that_arrives_after_its_repeat_does_nothing(driver):
    number = await driver.launch()
    await driver.count_to(number, 1, cases.IdempotentRequest("late", repeated=True))
    await driver.count_to(number, 2)
    await driver.count_to(number, 1, cases.IdempotentRequest("late", repeated=False))
    assert "<n>2</n>" in (await driver.view(number)).data


async def test_a_launch_repeated_on_several_engines_at_once_makes_one_case(driver):
    tenant = await driver.tenant()
    launch = (tenant, 9, driver.specification.id, CALLER, Launch())
    await asyncio.gather(
        *(cases.launch_as(*launch, cases.IdempotentRequest("one")) for _ in range(6))
    )
    assert await driver.sql("SELECT number FROM cases") == [(9,)]
    assert (await refusal_of(cases.launch_as(*launch))).message == "There already is a case 9."


async def test_numbers_that_callers_have_chosen_are_skipped(driver):
    for number in (1, 2, 3):
        chosen = (number, driver.specification.id, CALLER, Launch())
        await cases.launch_as(await driver.tenant(), *chosen)
    assert await driver.launch() == 4


@pytest.mark.parametrize("quota", ["open_cases", "open_cases_per_specification"])
async def test_a_quota_holds_exactly_across_routers_and_spares_other_tenants(database_url, quota):
    async with Fleet(database_url, routers=2) as fleet:
        driver = await TenantDriver.open(fleet, quotas=Quotas(**{quota: 5}))
        other = await TenantDriver.open(fleet, "urk")
        newer = copy(driver)  # all versions count together
        newer.specification = await fleet.upload("ede", COUNTER.replace(">0.1<", ">0.2<"))
        turns = (driver, other, newer, other)
        launches = [one.launch(router=r) for r in fleet.routers * 5 for one in turns]
        results = await asyncio.gather(*launches, return_exceptions=True)

        admitted = [result for result in results[::2] if isinstance(result, int)]
        assert len(admitted) == 5
        assert {one.cause for one in results[::2] if one not in admitted} == {Cause.QUOTA}
        assert all(isinstance(result, int) for result in results[1::2])
        await driver.count_to(admitted[0], -1)
        await driver.launch()
        assert (await refusal_of(driver.launch())).cause is Cause.QUOTA


async def test_unloading_and_launching_never_both_win(driver):
    for _ in range(4):
        unloading = specifications.unload(await driver.tenant(), driver.specification)
        unloaded, number = await asyncio.gather(unloading, driver.launch(), return_exceptions=True)
        assert isinstance(unloaded, Refusal) != isinstance(number, Refusal)
        if unloaded:
            await driver.run(number, CancelCase())
            await specifications.unload(await driver.tenant(), driver.specification)
        assert (await refusal_of(driver.launch())).cause is Cause.NOT_FOUND
        driver.specification = await driver.fleet.upload("ede", model("start > Add > end"))


async def test_cases_that_leave_the_cache_come_back_whole(driver, monkeypatch):
    monkeypatch.setattr(cache, "_BUDGET_BYTES", 1)
    numbers = await asyncio.gather(*(driver.launch() for _ in range(8)))
    for n in range(3):
        await asyncio.gather(*(driver.count_to(number, number + n) for number in numbers))
    for number in numbers:
        assert f"<n>{number + 2}</n>" in (await driver.view(number)).data


async def test_a_finished_case_leaves_no_index_rows_and_can_still_be_read(driver):
    number = await driver.launch()
    assert await driver.sql("SELECT task, status FROM items") == [("Add", "Enabled")]
    await driver.count_to(number, -1)
    assert await driver.sql("SELECT * FROM items") == []
    counts = await driver.fleet.database.read(read_admissions, driver.id)
    assert {(one.open_cases, one.launched) for one in counts.values()} == {(0, 1)}
    assert (await driver.view(number)).state == "completed"


async def test_a_row_that_postgresql_refuses_fails_its_own_command_only(postgresql):
    async with Fleet(postgresql.migrated_database(), engines=1) as fleet:
        driver = await TenantDriver.open(fleet)
        numbers = [await driver.launch() for _ in range(5)]
        epoch = fleet.engines[1].epoch
        bad = (numbers[0], Actor("a\0b", "service"), StartItem(":Add"), Reply)
        refusal, *_ = await asyncio.gather(
            refusal_of(cases.run(await driver.tenant(), *bad)),
            *(driver.count_to(number, 5) for number in numbers),
        )
        assert refusal.cause is Cause.INVALID
        assert fleet.engines[1].epoch is epoch
        assert ["<n>5</n>" in (await driver.view(number)).data for number in numbers] == [True] * 5


async def test_a_damaged_case_is_set_aside_and_reported_and_the_rest_run(driver):
    broken, sound = await driver.launch(), await driver.launch()
    await driver.fleet.stop()
    garbage = "'junk'" if "postgresql" in driver.fleet.database_url else "x'00'"
    await driver.sql(f"UPDATE cases SET head = {garbage} WHERE number = {broken}")
    await driver.fleet.start()

    listed = await fan_out.live_items(await driver.tenant())
    assert [case.number for case in listed] == [sound]
    assert "damaged" in (await refusal_of(driver.view(broken))).message
    assert await driver.sql("SELECT number FROM incidents") == [(broken,)]
    await driver.count_to(sound, -1)
    await driver.run(broken, CancelCase())
    await specifications.unload(await driver.tenant(), driver.specification)


async def test_timers_and_delayed_launches_fire_once_across_a_restart(any_fleet):
    waiting = net("Wait", "start > Idle > Then > end", task("Idle", timer=timer("PT0.4S")))
    driver = await TenantDriver.open(any_fleet, document=model(waiting))
    first = await driver.launch()
    delayed = await driver.launch(Launch(start_at=(await driver.view(first)).started_at + 500))
    await any_fleet.restart()

    async def both_have_timed_out():
        rows = await driver.sql("SELECT number, task FROM items ORDER BY number")
        return rows == [(first, "Then"), (delayed, "Then")]

    await eventually(both_have_timed_out)
    assert await driver.sql("SELECT max(due) FROM cases") == [(0,)]
