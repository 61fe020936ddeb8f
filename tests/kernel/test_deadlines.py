"""Deadlines, and timers that follow a correction, on the kernel alone."""

import pytest

from marina.analysis.partitions.overlap import Overlap
from marina.analysis.soundness import check
from marina.core import commands
from marina.core.calendars import Calendar
from marina.core.events import DeadlineMoved, DeadlinePassed, DeadlineReminder
from marina.core.notations.files import check_model
from marina.core.refusals import Refusal
from marina.core.views import CaseState
from marina.testing import Workflow
from tests.kernel.driver import DAY, HOUR, MONDAY, SECOND, Driver, document


def spec_of(decide="due: 2 days", top="", more="", name="Decide"):
    lines = "".join(f"    {line}\n" for line in decide.split("; "))
    text = f"""model: permit
{top}
input:
  term: {{type: text, optional: true}}
tasks:
  Intake:
    writes: [term]
    next: {name}
  {name}:
    role: Clerk
{lines}    next: end
{more}"""
    return check_model(text).specifications[0]


def at_decision(decide="due: 2 days", top="", more="", term=""):
    return Driver(spec_of(decide, top, more)).launch().complete("Intake", term=term)


def correct(case, **values):
    case.do(commands.UpdateCaseData(document(**values)))


def passed(case):
    return [(event.subject, event.times) for event in case.seen(DeadlinePassed)]


APOLOGISE = "  Apologise:\n    role: Clerk\n"


def test_a_deadline_reminds_and_passes_once_and_completes_nothing():
    case = at_decision("due: 2 days; remind: 1 day; escalate_to: Manager")
    assert case.events[-1].item.due_at == MONDAY + 2 * DAY
    assert not case.wait(DAY - 1).seen(DeadlineReminder)
    started = case.wait(1).start("Decide")
    assert started.due_at == MONDAY + 2 * DAY
    assert not passed(case.wait(DAY - 1))
    [event] = case.wait(1).wait(30 * DAY).seen(DeadlinePassed)
    assert (event.item.id, event.item.escalated_to) == (started.id, ("Manager",))
    assert len(case.seen(DeadlineReminder)) == 1 and case.case.due == 0
    assert case.complete("Decide").view().state is CaseState.COMPLETED
    assert not case.case.deadlines and not case.case.records_by_part[0]


def test_work_that_is_done_in_time_or_cancelled_leaves_no_alarm():
    case = at_decision(top="due: 9 days").complete("Decide")
    assert (case.case.due, case.view().due_at) == (0, MONDAY + 9 * DAY)
    case = at_decision(top="due: 9 days")
    case.do(commands.CancelCase())
    assert case.case.due == 0 and not case.case.records_by_part[0]


def test_repeats_are_limited_and_missed_ones_are_not_made_up():
    case = at_decision("due: 1 day; repeat: 1 day; repeat_times: 3")
    assert case.wait(DAY + HOUR).case.due == MONDAY + 2 * DAY
    assert len(passed(case.wait(10 * DAY))) == 2
    assert passed(case.wait(DAY).wait(DAY))[2:] == [(":Decide", 3)]


def test_a_side_branch_runs_beside_the_task_and_does_not_end_the_case():
    case = at_decision("due: 1 day; repeat: 1 day; on_overdue: Apologise", more=APOLOGISE)
    assert check(case.spec).verdict == "sound"
    assert case.wait(DAY).enabled() == ["Apologise", "Decide"]
    assert case.complete("Apologise").enabled() == ["Decide"]
    assert case.wait(DAY).enabled() == ["Apologise", "Decide"]
    assert case.complete("Decide").view().state is CaseState.COMPLETED


def test_the_analyses_see_that_a_side_branch_runs_beside_the_rest():
    spec = spec_of("due: 1 day; on_overdue: Apologise", more=APOLOGISE)
    overlap = Overlap(spec, spec.root)
    assert "Apologise" in overlap.named(overlap.beside["Decide"])
    assert "Intake" not in overlap.named(overlap.beside["Decide"])


def test_a_side_branch_is_no_way_to_finish_for_a_repair_and_moves_with_the_case():
    rule = "due: 1 day; on_overdue: Apologise"
    case = at_decision(rule, more=APOLOGISE).wait(DAY)
    assert "never finish" in case.refused(commands.Repair(("Decide",), reason="no")).message
    moved = case.migrate(spec_of(rule, more=APOLOGISE))
    assert moved.can_finish and not moved.warnings
    assert case.wait(DAY).enabled() == ["Apologise", "Decide"] and len(passed(case)) == 1


@pytest.mark.parametrize(
    ("decide", "more", "cause"),
    [
        ("remind: 1 day", "", "remind needs due"),
        ("with: {due: soon}", "", "due must be a duration"),
        ("with: {due: $nothing}", "", "no variable"),
        ("due: 1 day; repeat: PT0S", "", "a second or more"),
        ("due: 1 day; repeat_times: 2", "", "needs dueRepeat"),
        ("due: 1 day; with: {onOverdue: Intake}", "", "its only way in"),
        ("due: 1 day; on_overdue: Apologise", APOLOGISE + "    next: Decide\n", "joins the rest"),
        ("due: 1 day; on_overdue: Apologise", APOLOGISE + "    cancels: Decide\n", "cannot cancel"),
    ],
)
def test_a_faulty_deadline_is_refused_with_its_cause(decide, more, cause):
    with pytest.raises(Refusal, match=cause):
        spec_of(decide, more=more)


def test_a_variable_sets_moves_and_ends_a_deadline():
    case = at_decision("due: $term", top="due: $term", term="2027-01-05")
    assert case.view().due_at == case.item("Decide").due_at == MONDAY + 2 * DAY - SECOND
    assert len(passed(case.wait(2 * DAY))) == 2
    correct(case, term="P5D")
    assert case.item("Decide").due_at == MONDAY + 5 * DAY
    assert case.seen(DeadlineMoved)[-1].previous == MONDAY + 2 * DAY - SECOND
    assert len(passed(case.wait(3 * DAY))) == 4
    correct(case, term="")
    assert case.view().due_at == case.item("Decide").due_at == 0


def test_an_unreadable_variable_is_an_incident_until_it_is_corrected():
    case = at_decision("due: $term", term="next week")
    [incident] = case.view().incidents
    assert "next week" in case.refused(commands.RetryIncident(incident.serial)).message
    correct(case, term="P1D")
    assert not case.view().incidents and passed(case.wait(DAY))


@pytest.mark.parametrize(
    ("due", "stops", "days"),
    [("3 days", "false", 3), ("3 days", "true", 10), ("3 working days", "true", 10)],
)
def test_a_suspension_stops_the_clock_if_the_model_says_so(due, stops, days):
    case = at_decision(f"due: {due}", top=f"suspension_stops_clock: {stops}").wait(DAY)
    case.do(commands.SuspendCase())
    assert bool(case.wait(7 * DAY).item("Decide").due_at) == (stops == "false")
    case.do(commands.ResumeCase())
    assert case.item("Decide").due_at == MONDAY + days * DAY
    assert bool(passed(case.wait(0))) == (stops == "false")


def test_a_move_keeps_changes_adds_and_drops_deadlines():
    case = at_decision().wait(DAY)
    case.migrate(spec_of(name="Rule", top="due: 4 days"), tasks={"Decide": "Rule"})
    assert (case.item("Rule").due_at, case.view().due_at) == (MONDAY + 2 * DAY, MONDAY + 4 * DAY)
    assert passed(case.wait(DAY)) == [(":Rule", 1)]
    before = case.view()
    case.migrate(spec_of("due: 9 days"), tasks={"Rule": "Decide"}, dry_run=True)
    assert case.view() == before
    case.migrate(spec_of("due: 3 days", name="Rule"))
    assert (case.item("Rule").due_at, case.view().due_at) == (MONDAY + 3 * DAY, 0)
    assert passed(case.wait(9 * DAY)) == [(":Rule", 1)] * 2


def test_the_items_of_a_subnet_show_the_deadline_of_its_task():
    text = """model: permit
tasks:
  Assess: {subnet: Checks, due: 3 days, escalate_to: Manager}
subnets:
  Checks:
    tasks:
      First: {role: Clerk, due: 1 day}
      Second: {role: Clerk}
"""
    case = Driver(check_model(text).specifications[0]).launch()
    assert case.item("First").due_at == MONDAY + DAY
    assert case.complete("First").item("Second").due_at == MONDAY + 3 * DAY
    assert passed(case.wait(3 * DAY)) == [(":Assess", 1)]
    assert case.item("Second").escalated_to == ("Manager",)


def test_an_adopted_case_counts_its_terms_from_when_they_began():
    view = at_decision(top="due: 5 days").view()
    case = Driver(spec_of(top="due: 5 days"))
    case.context.now += DAY
    case.do(commands.Adopt(view.nets, view.items))
    assert (case.item("Decide").due_at, case.view().due_at) == (MONDAY + 2 * DAY, MONDAY + 5 * DAY)


def test_deadlines_and_timers_follow_the_calendar():
    case = Driver(spec_of("due: 2027-01-08; timer: $term"))
    case.context.calendar = Calendar("America/New_York")
    item = case.launch().complete("Intake", term="2027-01-09T09:00").item("Decide")
    assert item.due_at == MONDAY + 5 * DAY + 5 * HOUR - SECOND
    assert item.timer_expiry == MONDAY + 5 * DAY + 14 * HOUR


def test_a_corrected_variable_moves_a_running_timer():
    case = at_decision("timer: $term", term="P2D").wait(DAY)
    case.start("Decide")
    correct(case, term="P5D")
    assert case.wait(3 * DAY).item("Decide").timer_expiry == MONDAY + 5 * DAY
    assert "timer of Decide" in case.refused(commands.UpdateCaseData(document(term="x"))).message
    correct(case, term="P3D")
    assert case.wait(0).view().state is CaseState.COMPLETED


def test_a_side_branch_of_automated_tasks_runs_at_each_repeat_and_reads_current_data():
    workflow = Workflow()
    workflow.load_text("""model: m
variables:
  fine: integer
tasks:
  Open: {set: {fine: 10}}
  Pay: {receive: paid, due: 1 day, repeat: 1 day, repeat_times: 3, on_overdue: Raise}
  Raise: {set: {fine: fine + 5}}
""")
    case = workflow.launch("m")
    workflow.advance(days=9)
    assert case.data["fine"] == 25 and case.awaited
