"""Piled execution, secondary resources, and the allocators that need to know the past."""

import pytest

from marina.core.items import Status
from testbed.models import offer
from tests.portal.test_resourcing import one_task, two_tasks

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def doer(town, number):
    item = (await town.case(number)).items[-1]
    return item.started_by if item.status is Status.EXECUTING else None


async def test_a_piled_task_goes_started_to_its_piler_until_the_pile_is_ended(any_town):
    town = any_town
    await town.upload(one_task(offer("Clerk", privileges=["canPile"])))
    first, second = await town.hire("clerk1", "Clerk"), await town.hire("clerk2", "Clerk")
    numbers = [await town.launch() for _ in range(2)]
    await first.get((await first.offered())[0])
    await first.press("Pile")
    assert "started for you: 2" in first.text
    numbers.append(await town.launch())
    assert [await doer(town, number) for number in numbers] == ["clerk1"] * 3
    holder = (await town.case(numbers[0])).items[-1].holder
    await second.post(f"/piles/end/{town.model.id}", task="A", holder=holder)
    assert "Only an administrator" in second.text
    admin = await town.admin()
    await admin.get("/work")
    await admin.press("End pile")
    assert await doer(town, await town.launch()) is None
    assert len(await second.offered()) == 1


async def test_a_pile_needs_its_privilege_and_gives_way_to_four_eyes(town):
    four_eyes = {"SeparationOfDuties": {"familiarTask": "A"}}
    await town.upload(two_tasks(offer("Clerk", constraints=four_eyes, privileges=["canPile"])))
    first, second = await town.hire("clerk1", "Clerk"), await town.hire("clerk2", "Clerk")
    await town.launch()
    (path,) = await first.offered()
    await first.post(path.replace("/work/", "/piles/begin/"))
    assert "may not pile" in first.text
    await first.do(path)
    await town.settled()
    await second.get((await second.offered())[0])
    await second.press("Pile")
    number = await town.launch()
    await second.do((await second.offered())[0])
    await town.settled()
    assert (await doer(town, number), len(await first.offered())) == (None, 1)


@pytest.mark.parametrize("allocator", ["FastestToComplete", "RoundRobinByExperience"])
async def test_whoever_has_done_the_task_beats_whoever_only_got_it(town, allocator):
    await town.upload(one_task(offer("Clerk", allocator=allocator)))
    await town.hire("clerk1", "Clerk")
    await town.launch()
    await town.launch()
    second = await town.hire("clerk2", "Clerk")
    for _ in range(3):
        await town.launch()
    await second.do((await second.held())[0])
    before = len(await second.held())
    for _ in range(4):
        await town.launch()
    assert len(await second.held()) == before + 4


async def test_an_allocator_that_is_not_known_only_offers_and_helpers_are_listed(town):
    more = "<secondary><role>Driver</role><nonHumanResource>Van</nonHumanResource></secondary>"
    resourcing = offer("Clerk", allocator="CheapestResource")
    await town.upload(one_task(resourcing.replace("</resourcing>", f"{more}</resourcing>")))
    clerk = await town.hire("clerk1", "Clerk")
    await town.launch()
    await clerk.get((await clerk.offered())[0])
    assert "Also needs" in clerk.text and "Driver, Van" in clerk.text
