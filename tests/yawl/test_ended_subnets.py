"""YAWL's exports keep subnets that have ended, and items that are over."""

import re

import pytest
from lxml import etree

from testbed.corpus import YAWL, needs_shared
from testbed.models import model, net, task, timer
from tests.yawl.calling import failed, shares_a_fleet, tree

pytestmark = shares_a_fleet
ROUNDS = model(
    net("Main", "start > S > c > Again, Done; Again > S; Done > end", task("S", subnet="Sub")),
    net("Sub", "start > Inner > end"),
)


async def tasks_of(caller, case):
    return sorted(item.partition(":")[2] for item in await caller.items(case))


async def as_case_two(caller):
    exported = await caller.do("exportCaseState", caseID="1")
    return re.sub(r'(<id>|<parent>|id=")1\b', r"\g<1>2", exported)


@needs_shared
@pytest.mark.parametrize(
    ("name", "inner"), [("finished-subnet", 0), ("second-round", 1), ("instances-second-round", 2)]
)
async def test_a_case_from_a_live_yawl_goes_on(caller, name, inner):
    folder = YAWL.parent / "faults" / "import"
    await caller.upload((folder / f"{name}.yawl").read_text())
    (cases,) = etree.parse(folder / f"{name}.export.xml").getroot()
    await caller.do("importCases", xml=etree.tostring(cases, encoding="unicode"))
    case = cases.find(".//identifier").get("id")
    if inner:
        assert await tasks_of(caller, case) == ["Inner"] * inner
        for item in await caller.items(case):
            await caller.finish(item)
    assert await tasks_of(caller, case) == ["Again", "Done"]


async def test_an_ended_subnet_is_left_out_with_the_items_that_yawl_forgot_in_it(caller):
    await caller.start(ROUNDS)
    first_round = etree.fromstring(await as_case_two(caller))
    await caller.finish("1.1:Inner")
    await caller.finish("1:Again")
    exported = etree.fromstring(await as_case_two(caller))
    ended = first_round.findall(".//runner")[1]
    ended.find("identifier/locations").clear()
    exported.find(".//runners").append(ended)
    exported.find(".//workitems").extend(first_round.findall(".//item"))
    await caller.do("importCases", xml=etree.tostring(exported, encoding="unicode"))
    assert await caller.items("2") == {"2.3:Inner": "Enabled"}
    assert failed(await caller.call("ib", "getCaseData", caseID="2.1"))
    await caller.finish("2.3:Inner")
    assert await tasks_of(caller, "2") == ["Again", "Done"]


async def test_a_started_item_shows_the_timer_that_only_its_parent_is_exported_with(caller):
    await caller.start(model(net("Timed", "start > Wait > end", task("Wait", timer=timer("P1D")))))
    await caller.check_out("1:Wait")
    exported = etree.fromstring(await as_case_two(caller))
    parent, child = exported.findall(".//item/timerexpiry")
    child.text = "0"
    await caller.do("importCases", xml=etree.tostring(exported, encoding="unicode"))
    (item,) = tree(await caller.do("getWorkItem", workItemID="2.1:Wait"))
    assert item.findtext("timertrigger") == "OnEnabled"
    assert item.findtext("timerexpiry") == parent.text
