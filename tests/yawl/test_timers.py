import asyncio
from time import time

import pytest

from testbed.models import model, net, task, timer
from tests.yawl.calling import failed, named, shares_a_fleet, tree

pytestmark = shares_a_fleet


def timed(when, **options):
    late = {"Late": "timer(Wait) = 'expired'"}
    flows = "start > Wait > Late, Punctual > end"
    return model(net("Timed", flows, task("Wait", timer=when, when=late), **options))


@pytest.mark.parametrize("when", [timer("PT0.2S"), timer(expiry=1000)])
async def test_a_timer_cuts_an_enabled_item_short(caller, worklist, when):
    await caller.start(timed(when))
    await worklist.hears("TimerExpiry 1:Wait")
    assert await caller.items("1") == {"1:Late": "Enabled"}


async def test_a_timer_on_start_waits_for_the_check_out(caller, worklist):
    await caller.start(timed(timer("PT0.1S", trigger="OnExecuting")))
    assert await caller.do("getWorkItemExpiryTime", workItemID="1:Wait") == "0"
    await caller.check_out("1:Wait")
    await worklist.hears("ForcedComplete 1.1:Wait")
    await worklist.hears("ItemEnabled 1:Late")


async def test_a_timer_takes_its_time_from_a_variable(caller):
    document = timed(timer(variable="deadline"), inputs={"deadline": "YTimerType"})
    deadline = "<deadline><trigger>OnEnabled</trigger><expiry>PT2H</expiry></deadline>"
    before = time()
    await caller.start(document, f"<Timed>{deadline}</Timed>")
    expiry = int(await caller.do("getWorkItemExpiryTime", workItemID="1:Wait")) / 1000
    assert before - 0.001 <= expiry - 7200 <= time()
    await caller.finish("1:Wait")
    assert await caller.items("1") == {"1:Punctual": "Enabled"}


async def test_working_days_leave_out_weekends(caller):
    await caller.start(timed(timer("P10D", workdays=True)))
    expiry = int(await caller.do("getWorkItemExpiryTime", workItemID="1:Wait")) / 1000
    assert 11.9 < (expiry - time()) / 86400 <= 16


async def test_a_delayed_launch_is_no_case_until_it_is_due(caller, worklist):
    await caller.upload(model("start > Work > end"))
    tomorrow = str(int(time() + 86400) * 1000)
    for delay in ({"wait": "P1D"}, {"start": tomorrow}, {"mSec": "200"}):
        assert "scheduled to start" in await caller.launch(named("Net"), **delay)
    assert (await worklist.hears("CaseStarted 3"))["delayed"] == "true"
    assert tree(await caller.do("getAllRunningCases")).xpath("//caseID/text()") == ["3"]
    assert failed(await caller.call("ib", "getCaseData", caseID="1"))
    assert await caller.launch(named("Net"), mSec="0") == "4"
    assert "PT30M" in await caller.call("ib", "launchCase", wait="soon", **named("Net"))


async def test_what_fell_due_during_an_outage_happens_once_afterwards(caller, worklist):
    specification = await caller.upload(timed(timer("PT1S")))
    await caller.launch(specification)
    await caller.launch(specification, mSec="1000")
    for engine_id in list(caller.fleet.engines):
        await caller.fleet.stop_engine(engine_id)
    await asyncio.sleep(1)
    await caller.fleet.restart()
    for case in "12":
        await worklist.hears(f"TimerExpiry {case}:Wait")
        assert await caller.items(case) == {f"{case}:Late": "Enabled"}
        events = tree(await caller.do("getCaseEvents", "logGateway", caseid=case))
        logged = events.xpath("//descriptor/text()")
    assert (logged.count("Fired"), logged.count("Executing")) == (1, 0)
