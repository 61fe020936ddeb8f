import pytest

from marina.core import commands, events
from marina.core.items import Actor, Status
from marina.core.refusals import Cause
from marina.core.views import CaseState
from testbed.models import instances, list_type, load, net, task
from tests.kernel.driver import ADMIN, CLIENT, HOUR, MONDAY, SECOND, Driver, document, listed

CLERK1, CLERK2 = Actor("clerk1", "person:1"), Actor("clerk2", "person:2")
WORKER1, WORKER2 = Actor("worker", "lease:1"), Actor("worker", "lease:2")
LAPTOP = Actor("clerk1", "device:1")


@pytest.fixture
def case():
    root = net("Net", "start > A > B > C > end", task("B", writes="n"), locals={"n": "long"})
    return Driver(load(root)).launch()


def test_of_two_claims_one_wins_and_only_an_administrator_overrides_it(case):
    case.do(commands.AssignItem(":A", CLERK1.holder), CLERK1)
    assert case.refused(commands.AssignItem(":A", CLERK2.holder), CLERK2).cause is Cause.CONFLICT
    case.refused(commands.StartItem(":A"), CLERK2)
    case.start("A", CLERK1)
    assert case.refused(commands.CompleteItem(".1:A"), CLERK2).cause is Cause.FORBIDDEN
    case.do(commands.AssignItem(".1:A", CLERK2.holder), ADMIN)
    assert case.complete("A", actor=CLERK2).view().performers == {"A": [CLERK2.holder]}


def test_offer_and_draft_pass_from_the_enabled_item_to_its_instance(case):
    case.do(commands.OfferItem(":A", ("role:1",)))
    assert isinstance(case.last.events[0], events.ItemAssigned)
    case.do(commands.SaveDraft(":A", "half done"), CLERK1)
    item = case.start("A", CLERK1)
    assert (item.offered, item.draft) == (("role:1",), "half done")
    handed = case.do(commands.AssignItem(item.id, CLERK2.holder, keep_draft=False), CLERK1)
    assert handed.items[0].draft is None


def test_a_released_item_is_fired_and_free(case):
    case.start("A", CLERK1)
    item = case.do(commands.ReleaseItem(".1:A"), CLERK1).items[0]
    assert (item.status, item.holder, item.started_by) == (Status.FIRED, "", "")
    assert case.start("A", CLERK2).id == ".1:A"


def test_a_suspended_item_returns_to_the_status_that_it_had(case):
    for prepare in (commands.StartItem(":A"), commands.ReleaseItem(".1:A"), commands.Wake()):
        item = case.item("A")
        case.do(commands.SuspendItem(item.id))
        case.refused(commands.CompleteItem(item.id, start=True))
        assert case.do(commands.ResumeItem(item.id)).items == [item]
        case.do(prepare)


def test_a_result_after_the_end_of_a_lease_is_refused_even_before_the_wake(case):
    case.start("A", WORKER1, until=MONDAY + SECOND)
    case.do(commands.ExtendLease(".1:A", MONDAY + HOUR), WORKER1)
    assert case.case.due == MONDAY + HOUR
    case.context.now += HOUR
    assert "expired" in case.refused(commands.CompleteItem(".1:A"), WORKER1).message
    case.refused(commands.ExtendLease(".1:A", MONDAY + 2 * HOUR), WORKER1)
    assert (case.wait(0).item("A").status, case.item("A").holder) == (Status.FIRED, "")
    case.start("A", WORKER2, until=MONDAY + 2 * HOUR)
    case.refused(commands.CompleteItem(".1:A"), WORKER1)
    assert case.complete("A", actor=WORKER2).case.due == 0


def test_an_item_whose_leases_keep_expiring_becomes_an_incident(case):
    def expire():
        case.start("A", WORKER1, until=case.context.now + SECOND)
        return case.wait(SECOND).item("A")

    assert [(expire().failures, case.case.incidents) for _ in range(4)] == [
        (failures, {}) for failures in (1, 2, 3, 4)
    ]
    assert expire().blocked
    (incident,) = case.view().incidents
    assert "5 leases have expired" in incident.message
    case.refused(commands.StartItem(".1:A"), WORKER2)
    case.do(commands.RetryIncident(incident.serial))
    assert (expire().failures, case.case.incidents) == (1, {})


def test_a_lease_that_ends_while_its_item_is_suspended_is_no_failure(case):
    case.start("A", WORKER1, until=MONDAY + SECOND)
    case.do(commands.SuspendItem(".1:A"), ADMIN)
    item = case.wait(SECOND).item("A")
    assert (item.holder, item.failures) == ("", 0)


def test_failures_back_off_and_end_in_an_incident_that_can_be_retried(case):
    fail = commands.FailItem(".1:A", "no route to the archive", retries=2, backoff=SECOND)
    for wait in SECOND, 2 * SECOND:
        case.start("A", WORKER1)
        case.do(fail, WORKER1)
        assert case.case.due == case.context.now + wait
        case.refused(commands.StartItem(".1:A"), WORKER2)
        assert case.wait(wait).last.events == [events.ItemAssigned(case.item("A"))]
    case.start("A", WORKER1)
    case.do(fail, WORKER1)
    (incident,) = case.wait(HOUR).view().incidents
    assert (incident.message, incident.item, case.item("A").blocked) == (fail.reason, ".1:A", True)
    case.do(commands.RetryIncident(incident.serial))
    assert (case.item("A").blocked, case.item("A").failures, case.case.incidents) == (False, 0, {})
    assert case.refused(commands.RetryIncident(incident.serial)).cause is Cause.NOT_FOUND


def test_cancelling_a_case_resolves_its_incidents_and_marks_its_items(case):
    case.start("A")
    case.do(commands.FailItem(".1:A", "broken"))
    case.do(commands.CancelCase())
    assert len(case.seen(events.IncidentResolved)) == 1
    assert {e.item.status for e in case.seen(events.ItemCancelled)} == {Status.CANCELLED_BY_CASE}


def test_items_can_be_announced_again(case):
    assert case.do(commands.Reannounce(status="Fired")).items == []
    for command in commands.Reannounce(status="Enabled"), commands.Reannounce(":A"):
        case.do(command)
        assert case.last.events == [events.ItemEnabled(case.item("A"), again=True)]
    case.do(commands.Reannounce(":A", rejected=True))
    assert case.last.events[0].rejected


def offline(task_id, **values):
    return commands.CompleteItem(f"*:{task_id}", document(**values), start=True)


def test_reserved_tasks_are_the_reservers_now_and_as_they_become_enabled(case):
    case.do(commands.Reserve(("A", "B"), MONDAY + HOUR), LAPTOP)
    for other in CLIENT, ADMIN:
        case.refused(commands.StartItem(":A"), other)
    case.refused(commands.Reserve(("B", "C"), MONDAY + HOUR), CLERK2)
    case.refused(commands.EndReservation(LAPTOP.holder), CLERK2)
    assert case.complete("A", actor=LAPTOP).item("B").holder == LAPTOP.holder
    case.do(commands.EndReservation(LAPTOP.holder), ADMIN)
    assert (case.item("B").holder, case.case.due) == ("", 0)


def test_work_that_someone_holds_cannot_be_reserved(case):
    case.start("A", CLERK1)
    case.refused(commands.Reserve(("A", "B"), MONDAY + HOUR), LAPTOP)


def test_offline_steps_take_effect_together_or_not_at_all(case):
    case.do(commands.Reserve(("A", "B"), MONDAY + HOUR), LAPTOP)
    case.refused(commands.Together([offline("A"), offline("B", n="x")]), LAPTOP)
    steps = [offline("A"), offline("B", n=3), commands.EndReservation(LAPTOP.holder)]
    case.do(commands.Together(steps), LAPTOP)
    assert (case.value("n"), case.item("C").holder, case.view().reservations) == ("3", "", [])
    case.refused(commands.Together(steps), LAPTOP)


def test_a_reservation_ends_by_itself(case):
    case.do(commands.Reserve(("A",), MONDAY + HOUR), LAPTOP)
    case.context.now += HOUR
    assert "expired" in case.refused(offline("A"), LAPTOP).message
    assert case.wait(0).item("A").holder == ""
    assert "expired" in case.refused(offline("A"), LAPTOP).message


def test_a_reservation_covers_subnets_and_names_instances_by_position():
    each = task("M", instances=instances("list"))
    inner = net("Sub", "start > M > end", each, locals={"list": f"List={listed(1, 2)}"})
    root = net("Net", "start > S > end", task("S", subnet="Sub"))
    case = Driver(load(root, inner, schema=list_type())).launch()
    case.do(commands.Reserve(("S",), MONDAY + HOUR), LAPTOP)
    case.refused(commands.Reserve(("M",), MONDAY + HOUR, ".1"), CLERK2)
    case.do(commands.StartItem("*:M"), LAPTOP)
    assert "found 2" in case.refused(offline("M"), LAPTOP).message
    steps = [commands.CompleteItem(f"*{n}:M", start=True) for n in (2, 1)]
    case.do(commands.Together([*steps, commands.EndReservation(LAPTOP.holder)]), LAPTOP)
    assert (case.view().state, case.case.due) == (CaseState.COMPLETED, 0)
