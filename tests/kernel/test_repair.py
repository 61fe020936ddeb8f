"""Cancelling and enabling tasks by hand."""

import pytest

from marina.core import commands, events
from marina.core.commands import Repair
from marina.core.views import CaseState
from testbed.models import instances, list_type, load, net, task
from tests.kernel.driver import DAY, MONDAY, Driver, listed

JOIN = task("J", join="and")


def repair(driver, **options):
    """The preview shows what then happens."""
    before = driver.view()
    preview = driver.do(Repair(dry_run=True, **options))
    assert (driver.view(), preview.refusal) == (before, "")
    change = driver.do(Repair(reason="A mistake", **options))
    assert [one.tokens for one in preview.nets] == [one.tokens for one in driver.view().nets]
    assert (preview.enabled, preview.cancelled) == (change.enabled, change.cancelled)
    return change


def test_a_case_on_the_wrong_branch_is_put_on_the_right_one():
    choice = task("A", when={"Grant": "false()"})
    driver = Driver(load(net("Net", "start > A > Grant, Refuse > end", choice))).launch()
    driver.complete("A").start("Refuse")
    change = repair(driver, cancel=("Refuse",), enable=("Grant",))
    assert (change.cancelled, change.enabled, change.warnings) == ([".2:Refuse"], [":Grant"], [])
    assert driver.last.events[0] == events.CaseRepaired("A mistake", (":Refuse",), (":Grant",), "")
    assert driver.complete("Grant").view().state is CaseState.COMPLETED


@pytest.mark.parametrize(
    ("done", "back_to", "enabled"),
    [
        ("First S A1", "A1", ["A1", "B"]),
        ("First S A1 B", "S", ["S"]),
        ("First S A1 A2 B J", "A2", ["A2"]),
        ("First S A1 A2 B J", "First", ["First"]),
    ],
)
def test_going_back_leaves_parallel_branches_as_they_are_even_in_a_loop(done, back_to, enabled):
    flows = "start > First > S > A1, B; A1 > A2 > J; B > J > Last > end, First"
    last = task("Last", when={"end": "true()"})
    driver = Driver(load(net("Net", flows, JOIN, last))).launch().complete(*done.split())
    change = repair(driver, back_to=back_to)
    assert (driver.enabled(), change.can_get_stuck, change.warnings) == (enabled, False, [])
    while driver.enabled():
        driver.complete(driver.enabled()[0])
    assert driver.view().state is CaseState.COMPLETED


def test_going_back_into_a_loop_that_the_case_has_left():
    check = task("Check", when={"Decide": "true()"})
    spec = load(net("Net", "start > Check > Fix, Decide; Fix > Check; Decide > end", check))
    driver = Driver(spec).launch().complete("Check")
    repair(driver, back_to="Fix")
    assert driver.enabled() == ["Fix"]


def test_a_deadlocked_case_is_freed():
    driver = Driver(load(net("Net", "start > A, B > J > end", JOIN))).launch().complete("A")
    assert driver.view().state is CaseState.DEADLOCKED
    repair(driver, enable=("J",))
    assert (driver.view().state, driver.view().incidents) == (CaseState.RUNNING, [])
    assert driver.complete("J").view().state is CaseState.COMPLETED


def test_a_case_that_has_stopped_at_a_choice_is_given_its_branch():
    choice = task("A", when={"B": "cost(case()) > 5"})
    driver = Driver(load(net("Net", "start > A > B, C > end", choice))).launch().complete("A")
    assert (len(driver.view().incidents), driver.enabled()) == (1, [])
    repair(driver, enable=("B",))
    assert (driver.view().incidents, driver.enabled()) == ([], ["B"])
    assert driver.view().nets[0].busy == {}


def test_a_case_whose_predicate_fails_is_taken_past_it():
    choice = task("A", when={"B": "xs:integer(/Net/text) > 5"})
    flows = "start > A > B, C > end"
    driver = Driver(load(net("Net", flows, choice, locals={"text": "string=many"}))).launch()
    driver.refused(commands.CompleteItem(":A", start=True))
    repair(driver, cancel=("A",), enable=("C",))
    assert driver.enabled() == ["C"]


def test_a_task_that_is_cancelled_and_enabled_begins_anew():
    driver = Driver(load("start > A > end")).launch()
    first = driver.item("A")
    repair(driver, cancel=("A",), enable=("A",))
    assert driver.item("A").serial != first.serial


def test_a_deadline_goes_with_its_cancelled_task_and_starts_anew_with_it():
    due = task("A", attributes={"due": "P2D"})
    driver = Driver(load(net("Net", "start > A > B > end", due))).launch().wait(DAY)
    repair(driver, cancel=("A",), enable=("A",))
    assert driver.item("A").due_at == driver.case.due == MONDAY + 3 * DAY
    repair(driver, cancel=("A",), enable=("B",))
    assert driver.case.due == 0


def test_one_instance_of_a_subnet_is_named_by_its_path():
    many = task("Each", subnet="Sub", instances=instances("items"))
    root = net("Net", "start > Each > end", many, locals={"items": f"List={listed(1, 2)}"})
    sub = net("Sub", "start > A > B > end", inputs={"item": "string"})
    driver = Driver(load(root, sub, schema=list_type())).launch()
    assert "2 running nets" in driver.refused(Repair(("A",), ("B",), reason="x")).message
    repair(driver, cancel=(".2:A",), enable=(".2:B",))
    assert [item.id for item in driver.items()] == [".1:A", ".2:B"]


def test_work_that_may_be_left_open_is_warned_of():
    driver = Driver(load("start > A > B > end")).launch()
    assert "other work is open" in repair(driver, enable=("B",)).warnings[0]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (Repair(cancel=("A",), reason="x"), 'could never finish. It would get stuck at "J"'),
        (Repair(cancel=("A",), reason="x", force=True), "could never finish"),
        (Repair(cancel=("A", "B"), reason="x"), "nothing would be left to do"),
        (Repair(cancel=("S",), reason="x"), "S is not enabled, busy or waiting"),
        (Repair(enable=("A",), reason="x"), "A is already open"),
        (Repair(back_to="J", reason="x"), "it has not got past J"),
        (Repair(enable=("Nope",), reason="x"), "has no task Nope"),
        (Repair(back_to="s", reason="x"), "has no task s. Did you mean S?"),
        (Repair(enable=("J",), reason=" "), "needs a reason"),
        (Repair(enable=("J",), reason="x" * 2001), "at most 2,000"),
        (Repair(reason="x"), "Name a task"),
    ],
)
def test_a_wrong_repair_is_refused_and_changes_nothing(command, cause):
    driver = Driver(load(net("Net", "start > S > A, B > J > end", JOIN))).launch().complete("S")
    assert cause in driver.refused(command).message


def test_a_cancelled_case_has_its_reason_in_history():
    driver = Driver(load("start > A > end")).launch()
    driver.do(commands.CancelCase("Withdrawn by the applicant"))
    assert driver.last.events[-1].reason == "Withdrawn by the applicant"
