"""Limits on a whole case: its size, its depth, and its loops without input from outside."""

import pytest

from marina.core import commands, limits
from marina.core.kernel import loop_limits, save_case
from marina.core.kernel.cycles import repeating_tasks
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from testbed.models import instances, list_type, load, net, task, timer
from tests.automation.test_order import Automated
from tests.kernel.driver import Driver, document, listed

MB = 1_000_000
TEXT = {"text": "string"}
COUNTING = {"inputs": {"n": "long"}, "starting": {"n": "<n>{/Net/n + 1}</n>"}, "writes": "n"}


def loop(while_="true()", automated=True, **options):
    step = task("Step", automated=automated, when={"Step": while_}, **options)
    return load(net("Net", "start > Step > Step, end", step, inputs=TEXT, locals={"n": "long=0"}))


def recursion():
    again = task("Again", subnet="Net", reads="text")
    step = task("Step", automated=True)
    return load(net("Net", "start > Step > Again > end", step, again, inputs=TEXT))


def run(case, most=200_000, took=0):
    """Answers codelets and wakes the case until it stands still. Gives the number of steps."""
    for steps in range(most):
        case.events.clear()
        case.context.now += took
        if running := case.running():
            case.answer(running[0])
        elif case.case.due:
            case.context.now = max(case.context.now, case.case.due)
            case.do(commands.Wake())
        else:
            return steps
    return most


def incident_of(case):
    (incident,) = case.view().incidents
    return incident


def stored_bytes(case):
    return sum(map(len, case.parts.values()))


@pytest.mark.parametrize(("size", "rounds"), [(0, 1000), (MB, 100)])
def test_a_loop_that_changes_nothing_stops_and_can_be_retried_and_cancelled(size, rounds):
    case = Automated(loop()).launch(text="x" * size)
    assert run(case) == rounds
    assert "without any change to the data of Net" in incident_of(case).message
    case.do(commands.RetryIncident(incident_of(case).serial))
    assert run(case) == rounds
    case.do(commands.CancelCase())
    assert case.view().state is CaseState.CANCELLED


def test_a_stopped_loop_can_be_corrected():
    case = Automated(loop("/Net/n = 0"), reload=False).launch()
    run(case)
    case.do(commands.UpdateCaseData(document(n=1)))
    case.do(commands.RetryIncident(incident_of(case).serial))
    run(case)
    assert case.view().state is CaseState.COMPLETED


def test_a_loop_that_counts_for_ever_stops(monkeypatch):
    monkeypatch.setattr(loop_limits, "UNATTENDED_TASKS", 1500)
    case = Automated(loop(**COUNTING)).launch()
    assert run(case) == 1500
    assert "1,500 tasks have run in a loop without any input" in incident_of(case).message


@pytest.mark.parametrize("by", [{}, {"automated": False, "timer": timer("PT0S")}])
def test_a_loop_of_20000_rounds_that_ends_runs(by):
    case = Automated(loop("/Net/n < 20000", **COUNTING, **by), reload=False).launch()
    run(case)
    assert (case.view().state, case.value("n")) == (CaseState.COMPLETED, "20000")


@pytest.mark.parametrize("duration", ["PT0S", "PT0.01S"])
def test_a_loop_of_short_timers_stops(duration):
    case = Automated(loop(automated=False, timer=timer(duration))).launch()
    assert run(case) <= 1001
    assert "never ends" in incident_of(case).message


def test_an_empty_task_with_a_short_timer_counts_too():
    pause = task("Pause", empty=True, timer=timer("PT0.01S"))
    step = task("Step", automated=True, when={"Pause": "true()"})
    case = Automated(load(net("Net", "start > Pause > Step > Pause, end", pause, step))).launch()
    assert run(case) == 1001
    assert incident_of(case).task == "Pause"


def test_one_wake_of_zero_timers_works_on_bounded_data():
    spec = loop(automated=False, timer=timer("PT0S"), reads="text")
    case = Automated(spec).launch(text="x" * MB)
    case.do(commands.Wake())
    items = (getattr(event, "item", None) for event in case.last.events)
    assert sum(len(item.data or "") for item in items if item) < 10 * MB
    run(case)
    assert "never ends" in incident_of(case).message


@pytest.mark.parametrize(("options", "took"), [({"timer": timer("PT1S")}, 0), ({}, 1000)])
def test_a_loop_that_waits_goes_on(options, took):
    case = Automated(loop(**options), reload=False).launch()
    assert run(case, 2500, took) == 2500


def test_a_loop_with_a_person_in_it_goes_on():
    step = task("Step", automated=True, when={"Look": "true()"})
    case = Automated(load(net("Net", "start > Look > Step > Look, end", step)), reload=False)
    case.launch()
    for _ in range(1100):
        run(case.complete("Look"))
    assert not case.view().incidents


def test_many_instances_in_a_loop_are_not_taken_for_rounds():
    each = task("Each", automated=True, instances=instances("list"), when={"Each": "false()"})
    root = net("Net", "start > Each > Each, end", each, inputs={"list": "List"})
    case = Automated(load(root, schema=list_type()), reload=False).launch(list=listed(*"a" * 1200))
    while running := case.running():
        for item in running:
            case.answer(item)
    assert case.view().state is CaseState.COMPLETED


def test_only_tasks_in_loops_and_recursions_are_counted():
    root = net(
        "Net",
        "start > Once > A > B > A; B > Last > end",
        task("Once", subnet="Plain"),
        task("B", subnet="Called"),
    )
    spec = load(root, net("Plain", "start > P > end"), net("Called", "start > C > end"))
    assert repeating_tasks(spec) == {("Net", "A"), ("Net", "B"), ("Called", "C")}


def test_a_recursion_stops_at_its_depth():
    case = Automated(recursion(), reload=False).launch()
    assert run(case) == limits.NET_DEPTH + 1
    assert "2,000 levels deep" in incident_of(case).message
    case.do(commands.CancelCase())
    assert list(case.parts) == [0]


def test_a_recursion_with_large_data_stops_at_its_size():
    case = Automated(recursion(), reload=False).launch(text="x" * MB)
    run(case)
    assert "more than 64 MB" in incident_of(case).message
    assert limits.CASE_BYTES - 2 * MB < stored_bytes(case) <= limits.CASE_BYTES
    # A correction that makes it smaller is allowed, and lets it go on.
    case.reload = True
    deepest = case.view().nets[-1].path
    case.do(commands.UpdateCaseData(document(text="short"), deepest))
    case.do(commands.RetryIncident(incident_of(case).serial))
    assert run(case, 3) == 3
    case.do(commands.CancelCase())
    assert stored_bytes(case) < 1.1 * MB


@pytest.mark.parametrize("size", [4000, 100_000])
def test_drafts_cannot_take_a_case_past_its_size(monkeypatch, size):
    monkeypatch.setattr("marina.core.kernel.step.CASE_BYTES", MB)
    root = net("Net", "start > M > end", task("M", instances=instances("l")), inputs={"l": "List"})
    case = Driver(load(root, schema=list_type()), reload=False).launch(l=listed(*"a" * 400))
    case.start("M")
    with pytest.raises(Refusal, match="over all its nets") as caught:
        for item in case.items()[1:]:
            case.do(commands.SaveDraft(item.id, "x" * size))
    assert caught.value.cause is Cause.LIMIT
    assert MB - 2 * size < case.case.size <= MB
    assert case.case.size == sum(len(body) for part, body in save_case(case.case).items() if part)
