"""Messages, signals, errors and escalations, on the kernel's own rules for them."""

import pytest

from marina.core.automation.messages import new_message, start_message
from testbed.bpmn import Run, definitions, element, flow, load, path, process, tasks

CATCH, THROW = "intermediateCatchEvent", "intermediateThrowEvent"
KEY = '<extensionElements><zeebe:subscription correlationKey="=order"/></extensionElements>'
DECLARED = (
    element("message", "paid", KEY, name="Paid")
    + element("signal", "alarm", name="Alarm")
    + element("error", "broke", errorCode="NO_FUNDS")
    + element("error", "other", errorCode="OTHER")
    + element("escalation", "late", escalationCode="LATE")
)


def trigger(kind, reference=None):
    attribute = f' {kind}Ref="{reference}"' if reference else ""
    return f"<{kind}EventDefinition{attribute}/>"


def on(host, id, content, interrupts="true"):
    return element("boundaryEvent", id, content, attachedToRef=host, cancelActivity=interrupts)


def run(content, *others, **data):
    return Run(load(definitions(DECLARED, process(content), *others))[0], **data)


def test_a_message_comes_by_its_key_and_sets_only_the_variables_that_it_has():
    model = element(CATCH, "M", trigger("message", "paid")) + tasks("A B")
    model += element("exclusiveGateway", "G", default="G-B") + path("start M G B")
    case = run(model + flow("G", "A", "= sum > 5"), order="7")
    assert (case.enabled, [item.awaits for item in case.waiting]) == ([], [("Paid", "7")])
    assert case.deliver(new_message("Paid", "7", {"sum": 6})) == ["A"]
    assert case.data()["order"] == "7"


def test_a_message_interrupts_work_and_stops_waiting_when_that_is_done():
    model = tasks("A B C") + on("A", "M", trigger("message", "paid")) + path("start A B", "M C")
    interrupted, done = run(model, order="7"), run(model, order="7")
    assert interrupted.deliver(new_message("Paid", "7")) == ["C"]
    assert (done.do("A"), done.waiting) == (["B"], [])


@pytest.mark.parametrize("executable", [True, False])
def test_message_flows_join_the_cases_of_two_pools(executable):
    client = tasks("Ask Read") + element(CATCH, "Answer", trigger("message"))
    office = element("startEvent", "Request", trigger("message")) + tasks("Decide")
    office += element("endEvent", "Reply", trigger("message"))
    flows = element("messageFlow", "m1", sourceRef="Ask", targetRef="Request")
    flows += element("messageFlow", "m2", sourceRef="Reply", targetRef="Answer")
    asking, deciding = load(
        definitions(
            element("collaboration", "both", flows),
            process(client + path("start Ask Answer Read end"), "client", executable),
            process(office + path("Request Decide Reply"), "office", executable),
        )
    )
    first, second = Run(asking), Run(asking)
    for case in (first, second):
        assert case.do("Ask") == ([] if executable else ["Answer"])
    (request,) = first.sent
    assert request.name == start_message(deciding)
    assert request.key != second.sent[0].key
    answering = Run(deciding, conversation=request.key)
    answering.do("Decide")
    assert answering.ended
    assert not answering.sent[0].is_for(second.waiting[0].awaits)
    assert first.deliver(answering.sent[0]) == ["Read"]


def test_a_signal_goes_to_all_who_wait():
    thrower = run(element(THROW, "S", trigger("signal", "alarm")) + path("start S end"))
    catcher = run(element(CATCH, "S", trigger("signal", "alarm")) + tasks("A") + path("start S A"))
    (signal,) = thrower.sent
    assert signal.broadcast
    assert catcher.deliver(signal) == ["A"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_workers_error_goes_to_the_event_with_its_code_or_else_to_one_without(nested):
    worker = tasks("W", "serviceTask")
    host, model = ("S", element("subProcess", "S", worker)) if nested else ("W", worker)
    model += on(host, "any", trigger("error")) + on(host, "E", trigger("error", "broke"))
    model += tasks("A B C") + path(f"start {host} A", "E B", "any C")
    assert run(model).do("W") == ["A"]
    assert run(model).throw("W", "NO_FUNDS") == ["B"]
    assert run(model).throw("W", "WHATEVER") == ["C"]


@pytest.mark.parametrize("called", [False, True])
def test_an_error_end_stops_its_subprocess_and_passes_one_that_does_not_catch_it(called):
    inner = tasks("A Beside") + element("endEvent", "fail", trigger("error", "broke"))
    middle = element("subProcess", "T", inner + path("A fail")) + tasks("Wrong")
    middle += on("T", "F", trigger("error", "other")) + path("F Wrong")
    outer = (
        element("callActivity", "S", calledElement="Q")
        if called
        else element("subProcess", "S", middle)
    )
    outer += on("S", "E", trigger("error", "broke")) + tasks("B C") + path("start S B", "E C")
    case = run(outer, *[process(middle, "Q")] * called)
    case.do("Beside")
    assert case.do("A") == ["C"]


@pytest.mark.parametrize(("interrupts", "enabled"), [("true", ["C"]), ("false", ["A2", "C"])])
def test_an_escalation_leaves_a_subprocess(interrupts, enabled):
    inner = tasks("A A2") + element(THROW, "up", trigger("escalation", "late")) + path("A up A2")
    model = element("subProcess", "S", inner) + tasks("B C") + path("start S B", "E C")
    assert run(model + on("S", "E", trigger("escalation"), interrupts)).do("A") == enabled


def test_an_escalation_at_the_end_is_heard_before_its_subprocess_ends():
    inner = tasks("A") + element("endEvent", "up", trigger("escalation", "late")) + path("A up")
    model = element("subProcess", "S", inner) + tasks("B C") + path("start S B", "E C")
    case = run(model + on("S", "E", trigger("escalation", "late"), "false"))
    assert case.do("A") == ["B", "C"]
    case.do("B")
    case.do("C")
    assert case.ended


def pools(flows, client, office, executable=(True, True), tag="userTask"):
    lines = (element("messageFlow", f"m{a}{b}", sourceRef=a, targetRef=b) for a, b in flows)
    return load(
        definitions(
            element("collaboration", "both", "".join(lines)),
            process(tasks(client) + path(client), "client", executable[0]),
            process(tasks(office, tag) + path(office), "office", executable[1]),
        )
    )


@pytest.mark.parametrize("executable", [True, False])
def test_a_message_flow_holds_up_a_plain_task(executable):
    specs = pools(["AC", "DB"], "A B", "C D", (executable, executable))
    client, office = (Run(spec, conversation="7") for spec in specs)
    assert office.enabled == ["C__message"]
    assert Run(specs[1]).do("C__message") == ["C"]
    assert "B" not in client.do("A")
    assert office.deliver(client.sent[0]) == ["C"]
    office.do("C")
    office.do("D")
    assert client.deliver(office.sent[0]) == ["B"]


def test_a_task_does_not_wait_for_the_answer_to_its_own_message():
    for spec in pools(["AC", "DA"], "A B", "C D"):
        assert Run(spec).enabled in (["A"], ["C"])
        assert any("neither starts nor delays" in warning for warning in spec.warnings)


def test_a_workers_task_does_not_wait_for_a_pool_that_is_only_sketched():
    assert Run(pools(["AC"], "A B", "C D", (False, True), "serviceTask")[1]).enabled == ["C"]
