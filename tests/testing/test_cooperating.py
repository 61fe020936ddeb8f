"""The test kit runs Chain, Nest and Meet."""

import pytest

from marina.testing import Workflow
from testbed.corpus import ROOT

FAMILY = """
model: parent
tasks:
  Ask: {codelet: %s, with: {specification: child, %s}}
---
model: child
tasks:
  Work:
"""


@pytest.fixture
def kit():
    workflow = Workflow([ROOT / "examples"])
    for name in ("nested", "chained", "meeting", "pricing"):
        workflow.load(f"{name}.yaml")
    return workflow


def states(kit):
    return [case.state for case in kit.cases]


def test_a_nested_case_gives_its_outputs_and_a_chained_one_its_number(kit):
    kit.launch("nested", quantity=3).assert_completed(total=41)
    kit.launch("chained", quantity=2).assert_completed(case="4")
    kit.cases[3].assert_completed(price=24)


def test_cancelling_either_side_of_a_nest(kit):
    kit.load_text(FAMILY % ("Nest", ""))
    parent = kit.launch("parent")
    kit.cases[1].cancel()
    assert "Its case 2 was cancelled" in parent.incidents[0]
    parent.retry()
    assert states(kit) == ["running", "cancelled", "running"]
    parent.cancel()
    assert states(kit) == ["cancelled"] * 3


def test_a_nested_case_is_cancelled_at_the_timeout(kit):
    kit.load_text(FAMILY % ("Nest", "timeout: 60"))
    parent = kit.launch("parent")
    kit.advance(seconds=59)
    assert not parent.incidents
    kit.advance(seconds=1)
    assert parent.incidents and kit.cases[1].state == "cancelled"


def test_a_chain_waits_for_room_in_its_queue(kit):
    kit.load_text(FAMILY % ("Chain", "queue: 1"))
    kit.launch("parent")
    kit.launch("parent")
    assert states(kit) == ["completed", "running", "running"]
    kit.cases[1].complete("Work")
    assert states(kit) == ["completed", "completed", "completed", "running"]


def test_an_endless_chain_and_a_missing_model_are_incidents(kit):
    kit.load_text("model: a\ntasks:\n  A: {codelet: Chain, with: {specification: a, depth: 3}}")
    kit.launch("a")
    assert len(kit.cases) == 4 and "3 deep" in kit.cases[3].incidents[0]
    kit.load_text("model: b\ntasks:\n  A: {codelet: Nest, with: {specification: c}}")
    assert "No specification c is loaded" in kit.launch("b").incidents[0]


def test_cases_with_one_key_meet_and_others_time_out(kit):
    kit.launch("meeting", key="house", offer=1).cancel()
    first, alone, second = (
        kit.launch("meeting", key=key, offer=offer)
        for key, offer in [("house", 300), ("boat", 5), ("house", 280)]
    )
    first.assert_completed(met=True, theirs=280)
    second.assert_completed(met=True, theirs=300)
    assert alone.state == "running"
    kit.advance(hours=1)
    alone.assert_completed(met=False)
