"""Receive tasks and business errors, on the kernel alone."""

import pytest

from marina.core import commands, events
from marina.core.automation.codelets import CODELET, NATIVE
from marina.core.automation.messages import new_message, sent_by
from marina.core.items import Actor, Status
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from testbed.models import instances, list_type, load, net, task, timer
from tests.kernel.driver import ADMIN, DAY, MONDAY, Driver, document, listed

WORKER = Actor("worker", "lease:1")


class Native:
    cores = 1

    def runs(self, gateway):
        return gateway.codelet in NATIVE or gateway.codelet == "Wait"

    def seconds(self, spec, net):
        return {}


def driver(*nets, **options):
    case = Driver(load(*nets, **options))
    case.context.automation = Native()
    return case


def automated(name, codelet, attributes, **more):
    return task(name, codelet=codelet, automated=True, attributes=attributes, **more)


def receive(name="Pay", message="paid", **more):
    return automated(name, "Receive", {"message": message}, **more)


def deliver(name="paid", key="k1", broadcast=False, **data):
    return commands.DeliverMessage(new_message(name, key, data, broadcast))


def payment(flows="start > Pay > Ship > end", *tasks, **more):
    pay = receive(reads="key", writes="amount", **more)
    root = net("N", flows, pay, *tasks, inputs={"key": "string"}, locals={"amount": "long=0"})
    return driver(root).launch(key="k1")


def test_a_task_waits_by_name_and_key_and_takes_the_data():
    case = payment()
    assert case.item("Pay").awaits == ("paid", "k1")
    assert case.refused(commands.StartItem(":Pay")).cause is Cause.CONFLICT
    assert case.refused(deliver(key="k2", amount=1)).cause is Cause.NOT_FOUND
    assert case.refused(deliver("other", amount=1)).cause is Cause.NOT_FOUND
    case.do(deliver(amount=5, extra="dropped"))
    assert (case.enabled(), case.value("amount")) == (["Ship"], "5")
    assert case.refused(deliver(amount=6)).cause is Cause.NOT_FOUND


@pytest.mark.parametrize("data", [{}, {"amount": "much"}, {"amount": 1.5}])
def test_a_message_that_does_not_fit_changes_nothing(data):
    refusal = payment().refused(deliver(**data))
    assert refusal.cause is Cause.INVALID
    assert refusal.message.startswith('The message "paid" does not fit Pay')
    assert "amount" in refusal.message


def test_without_a_key_it_waits_for_the_reference():
    case = driver(net("N", "start > Pay > end", receive()))
    case.do(commands.Launch(reference="Z-1"))
    case.do(deliver(key=" Z-1 "))
    assert case.view().state is CaseState.COMPLETED


def test_the_key_follows_a_correction_and_an_empty_one_is_an_incident():
    case = payment()
    case.do(commands.UpdateCaseData(document(key="")))
    (incident,) = case.view().incidents
    assert "key of Pay is empty" in incident.message
    assert case.refused(deliver(amount=1)).cause is Cause.NOT_FOUND
    case.do(commands.UpdateCaseData(document(key="k2")))
    case.do(commands.RetryIncident(incident.serial))
    case.do(commands.UpdateCaseData(document(key="k3")))
    case.do(deliver(key="k3", amount=1))
    assert case.enabled() == ["Ship"]


@pytest.mark.parametrize("winner", ["message", "person", "timer"])
def test_a_message_races_with_people_and_timers(winner):
    flows = "start > Pay, Waive, Late; Pay > Ship > end; Waive > Note > end; Late > Close > end"
    case = payment(flows, task("Late", timer=timer("P1D")))
    assert case.enabled() == ["Late", "Pay", "Waive"]
    if winner == "message":
        case.do(deliver(amount=1))
    elif winner == "person":
        case.start("Waive")
        assert case.refused(deliver(amount=1)).cause is Cause.NOT_FOUND
        case.complete("Waive")
    case.wait(DAY)
    assert case.enabled() == [{"message": "Ship", "person": "Note", "timer": "Close"}[winner]]


def test_its_own_timer_ends_the_wait():
    case = payment(timer=timer("P1D"))
    assert case.item("Pay").is_waiting
    assert case.wait(DAY).enabled() == ["Ship"]


def test_a_suspended_case_takes_its_message_and_goes_on_when_resumed():
    case = payment("start > Pay, Waive > Ship > end", timer=timer("P1D"))
    case.do(commands.SuspendCase())
    case.do(deliver(amount=7))
    assert (case.enabled(), case.value("amount")) == ([], "0")
    case.context.now += 2 * DAY
    case.do(commands.ResumeCase())
    assert (case.enabled(), case.value("amount")) == (["Ship"], "7")


def test_a_fault_of_the_model_keeps_the_message_for_a_retry():
    check = task("Pick", empty=True, when={"Ship": "xs:integer(/N/note) > 0"}, default="end")
    variables = {"amount": "long=0", "note": "string=x"}
    flows = "start > Pay > Pick > Ship, end; Ship > end"
    case = driver(net("N", flows, receive(writes="amount"), check, locals=variables)).launch()
    case.do(deliver(key="", amount=3))
    (incident,) = case.view().incidents
    case.do(commands.UpdateCaseData(document(note="1")))
    case.do(commands.RetryIncident(incident.serial))
    assert (case.enabled(), case.value("amount"), case.view().incidents) == (["Ship"], "3", [])


def test_each_instance_has_its_own_key_and_a_broadcast_reaches_all():
    pay = receive(instances=instances("keys", item="key"))
    root = net("N", "start > Pay > Ship > end", pay, inputs={"keys": "List"})
    case = driver(root, schema=list_type()).launch(keys=listed("a", "b", "c"))
    assert [item.awaits[1] for item in case.items() if item.is_waiting] == ["a", "b", "c"]
    case.do(deliver(key="b"))
    assert len(case.do(deliver(key="", broadcast=True)).items) == 2
    assert case.enabled() == ["Ship"]


def test_a_waiting_task_holds_up_no_automated_branch():
    work = automated("Work", "Wait", {}, writes="amount")
    case = payment("start > Fork > Pay, Work; Pay > Ship; Work > Next > Ship > end", work,
                   task("Fork", empty=True), task("Ship", join="and"))  # fmt: skip
    item = case.item("Work")
    result = commands.CodeletResult(item.id, item.started_at, document(amount=2))
    case.do(commands.Report([result]), CODELET)
    assert case.enabled() == ["Next", "Pay"]


def test_a_send_task_makes_a_message_of_its_inputs():
    send = automated("Tell", "Send", {"message": "paid"}, reads="amount")
    case = driver(net("N", "start > Tell > end", send, inputs={"amount": "long"})).launch(amount=4)
    message = sent_by(case.spec, case.spec.gateways["Tell"], case.item("Tell").data, "Z-1")
    assert message == new_message("paid", "Z-1", {"amount": 4})


def catching(name, errors, **more):
    attributes = {"catches": errors, "errorVariable": "error", "errorMessageVariable": "why"}
    when = {"Handle": "/N/error != ''"}
    return task(name, when=when, default="Ship", attributes=attributes, **more)


_FLOWS = "start > Charge > Handle, Ship; Handle > Charge; Ship > end"
_ERROR = {"error": "string=", "why": "string="}


def test_a_task_routes_on_its_error_and_forgets_it_when_it_ends_well():
    case = driver(net("N", _FLOWS, catching("Charge", "Declined, Expired"), locals=_ERROR)).launch()
    case.do(commands.ThrowError(":Charge", "Declined", "<no> funds"))
    assert case.enabled() == ["Handle"]
    assert (case.value("error"), case.value("why")) == ("Declined", "<no> funds")
    case.complete("Handle", "Charge")
    assert (case.enabled(), case.value("error"), case.value("why")) == (["Ship"], "", "")


def test_an_error_that_nothing_catches_is_an_incident():
    case = driver(net("N", _FLOWS, catching("Charge", "Declined"), locals=_ERROR)).launch()
    assert case.refused(commands.ThrowError(":Charge", "a,b")).cause is Cause.INVALID
    case.do(commands.ThrowError(":Charge", "Stolen", "Call the bank."))
    (incident,) = case.view().incidents
    assert incident.message == 'Nothing catches the error "Stolen" of Charge. Call the bank.'
    case.do(commands.RetryIncident(incident.serial))
    assert case.complete("Charge").enabled() == ["Ship"]


@pytest.mark.parametrize("thrower", ["worker", "Throw", "codelet"])
def test_an_error_ends_subnets_up_to_the_task_that_catches_it(thrower):
    deep = {
        "worker": task("Deep"),
        "Throw": automated("Deep", "Throw", {"error": "Declined"}),
        "codelet": automated("Deep", "Wait", {}),
    }[thrower]
    spec = load(
        net("N", _FLOWS, catching("Charge", "", subnet="Outer"), locals=_ERROR),
        net("Outer", "start > Fork > Call, Other > end", task("Call", subnet="Inner")),
        net("Inner", "start > Deep > end", deep),
    )
    spec.nets["Outer"].attributes |= {"catches": "*", "errorVariable": "error"}
    case = Driver(spec)
    case.context.automation = Native()
    case.launch().complete("Fork")
    if thrower == "worker":
        case.do(commands.ThrowError(case.item("Deep").id, "Declined"))
    elif thrower == "codelet":
        item = case.item("Deep")
        case.do(commands.Report([commands.CodeletResult(item.id, MONDAY, error="Declined")]))
    assert ([item.task for item in case.items()], case.value("error")) == (["Handle"], "Declined")
    assert [one.caught_by for one in case.seen(events.ErrorThrown)] == ["Charge"]


def test_a_workers_error_waits_for_the_end_of_a_suspension():
    case = driver(net("N", _FLOWS, catching("Charge", "*"), locals=_ERROR)).launch()
    item = case.start("Charge", WORKER, MONDAY + DAY)
    case.do(commands.SuspendCase(), ADMIN)
    case.do(commands.ThrowError(item.id, "Declined", keep=commands.Keep.IF_SUSPENDED), WORKER)
    assert case.item("Charge").status is Status.EXECUTING
    case.do(commands.ResumeCase(), ADMIN)
    assert case.wait(1).enabled() == ["Handle"]


def test_a_waiting_task_follows_its_case_to_another_version():
    def version(number, pay):
        variables = {"inputs": {"key": "string"}, "locals": {"amount": "long=0"}}
        return load(net("N", "start > Pay > Ship > end", pay, **variables), version=number)

    case = payment()
    case.migrate(version("0.2", receive(message="settled", reads="key")))
    assert case.item("Pay").awaits == ("settled", "k1")
    case.migrate(version("0.3", task("Pay")))
    assert case.item("Pay").is_free and not case.item("Pay").is_waiting
    case.migrate(version("0.4", receive(reads="key")))
    case.do(deliver())
    assert case.enabled() == ["Ship"]


@pytest.mark.parametrize("role", ["errorVariable", "errorMessageVariable"])
def test_a_model_with_a_misspelt_error_variable_is_refused(role):
    charge = task("Charge", attributes={"catches": "*", role: "eror"})
    with pytest.raises(Refusal, match=f'{role} "eror", which is no variable of "N"'):
        load(net("N", "start > Charge > Ship > end", charge, locals=_ERROR))
