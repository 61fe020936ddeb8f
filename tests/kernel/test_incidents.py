"""What keeps a case from going on is an incident, for as long as it does."""

import pytest

from marina.core import commands, events
from marina.core.items import Status
from marina.core.kernel import Obstacle
from marina.core.views import CaseState
from testbed.models import load, net, task
from tests.kernel.driver import CLIENT, Driver, document

RATIO = "<ratio>{12 idiv xs:long(/Net/n)}</ratio>"


def launched(*tasks, flows="start > A > end"):
    return Driver(load(net("Net", flows, *tasks, inputs={"n": "long"}))).launch(n=0)


def unstartable(*others, **flows):
    only = task("A", inputs={"ratio": "long"}, starting={"ratio": RATIO})
    return launched(only, *others, **flows)


def uncompletable(**options):
    choice = {"B": "12 idiv xs:long(/Net/n) = 3"}
    return launched(task("A", when=choice, **options), flows="start > A > B, C > end")


def run_into(case, command):
    """As an engine does."""
    obstacle = case.refused(command)
    case.do(obstacle.report)
    [incident] = case.view().incidents
    assert incident.message == obstacle.message
    return incident


@pytest.mark.parametrize(
    "command",
    [
        commands.StartItem(":A"),
        commands.CompleteItem(":A", start=True),
        commands.SkipItem(":A"),
        commands.ReadInput(":A"),
        commands.Together([commands.AssignItem(":A", CLIENT.holder), commands.StartItem(":A")]),
    ],
)
def test_an_input_that_cannot_be_made_is_one_incident_until_the_data_is_corrected(command):
    case = unstartable()
    incident = run_into(case, command)
    assert (incident.task, incident.item) == ("A", ":A")
    assert run_into(case, command) == incident
    assert case.refused(commands.RetryIncident(incident.serial)).message == incident.message
    case.do(commands.UpdateCaseData(document(n=0)))
    assert case.view().incidents == [incident]
    case.do(commands.UpdateCaseData(document(n=4)))
    assert (case.view().incidents, case.enabled()) == ([], ["A"])
    assert case.last.events[-1] == events.ItemEnabled(case.item("A"), again=True)


def test_another_branch_can_cure_an_obstacle():
    case = unstartable(
        task("S", empty=True), task("B", writes="n"), flows="start > S > A, B > J > end"
    )
    run_into(case, commands.StartItem(":A"))
    assert case.complete("B", n=4).view().incidents == []


def test_a_completion_that_the_model_refuses_is_not_done_behind_its_callers_back():
    case = uncompletable()
    item = case.start("A")
    run_into(case, commands.CompleteItem(item.id))
    case.do(commands.UpdateCaseData(document(n=4)))
    assert (case.view().incidents, case.item("A").status) == ([], Status.EXECUTING)
    assert case.complete("A").enabled() == ["B"]


def test_a_correction_cures_a_completion_that_hands_the_old_value_back():
    case = uncompletable(reads="n", writes="n")
    run_into(case, commands.CompleteItem(case.start("A").id, document(n=0)))
    case.do(commands.UpdateCaseData(document(n=4)))
    assert case.view().incidents == []


def test_a_completion_with_other_data_ends_the_incident():
    case = uncompletable(writes="n")
    run_into(case, commands.CompleteItem(case.start("A").id, document(n=0)))
    assert case.complete("A", n=4).view().incidents == []


def test_a_callers_own_mistake_is_no_obstacle():
    case = uncompletable(writes="n")
    for wrong in (
        commands.CompleteItem(":A", document(n="many"), start=True),
        commands.CompleteItem(":A", "<broken", start=True),
        commands.CompleteItem(":A", document(n="many"), start=True, force=True),
        commands.StartItem(":A", until=1),
    ):
        assert not isinstance(case.refused(wrong), Obstacle)


def test_an_item_that_fails_for_good_has_one_incident():
    case = unstartable()
    run_into(case, commands.StartItem(":A"))
    case.do(commands.FailItem(":A", "It is broken."))
    assert [incident.message for incident in case.view().incidents] == ["It is broken."]


def test_cancelling_the_case_ends_the_incident():
    case = unstartable()
    incident = run_into(case, commands.StartItem(":A"))
    case.do(commands.CancelCase())
    assert case.seen(events.IncidentResolved) == [events.IncidentResolved(incident)]


def test_a_deadlock_is_an_incident_until_the_case_is_cancelled():
    tasks = task("A", when={"B": "true()"}), task("J", join="and")
    case = launched(*tasks, flows="start > A > B, C > J > end").complete("A", "B")
    [incident] = case.wait(1).view().incidents
    assert case.view().state is CaseState.DEADLOCKED
    assert "deadlocked" in incident.message and "enable J" in incident.message
    assert "Repair or cancel" in case.refused(commands.RetryIncident(incident.serial)).message
    case.do(commands.CancelCase())
    assert case.view().incidents == []
