"""Timers, conditions, and events that a person confirms."""

from marina.analysis.soundness import Verdict, check
from testbed.bpmn import NOW, Run, definitions, element, load, path, process, tasks

DAY = 86_400_000
MESSAGE = "<messageEventDefinition/>"


def run(content, **data):
    return Run(load(definitions(process(content)))[0], **data)


def timer(text, tag="timeDuration"):
    return f"<timerEventDefinition><{tag}>{text}</{tag}></timerEventDefinition>"


def catch(id, trigger, **attributes):
    return element("intermediateCatchEvent", id, trigger, **attributes)


def on(host, id, trigger, interrupts=True):
    cancels = str(interrupts).lower()
    return element("boundaryEvent", id, trigger, attachedToRef=host, cancelActivity=cancels)


def test_a_timer_waits_for_its_duration_or_its_variable():
    model = catch("T", timer("P1W")) + catch("U", timer("${pause}")) + tasks("A")
    case = run(model + path("start T U A end"), pause="P1D")
    assert (case.enabled, case.due) == ([], NOW + 7 * DAY)
    case.wait()
    case.wait()
    assert (case.enabled, case.context.now) == (["A"], NOW + 8 * DAY)


def test_a_timer_with_only_a_label_can_be_confirmed():
    def labelled(name):
        return run(catch("T", "<timerEventDefinition/>", name=name) + tasks("A") + path("T A"))

    vague, exact, sooner = labelled("Term is over"), labelled("14 Tage"), labelled("14 days")
    assert (vague.due, vague.do("T")) == (0, ["A"])
    exact.wait()
    assert (exact.enabled, exact.context.now) == (["A"], NOW + 14 * DAY)
    assert (sooner.do("T"), sooner.due) == (["A"], 0)


def test_an_interrupting_timer_takes_the_work_away_even_once_started():
    model = tasks("A B C") + on("A", "T", timer("P1D")) + path("start A B end", "T C end")
    late, in_time = run(model), run(model)
    late.start(late.find("A"))
    late.wait()
    assert late.enabled == ["C"]
    assert (in_time.do("A"), in_time.due) == (["B"], 0)
    assert check(late.spec).verdict is Verdict.SOUND


def test_a_cycle_starts_a_side_branch_as_often_as_it_says():
    cycle = on("A", "T", timer("R3/P1D", "timeCycle"), interrupts=False)
    case = run(tasks("A R") + cycle + path("start A end", "T R end"))
    for _ in range(3):
        case.wait()
    assert (case.enabled, case.due, case.context.now) == (["A", "R", "R", "R"], 0, NOW + 3 * DAY)
    assert check(case.spec).verdict is Verdict.SOUND
    for name in "ARR":
        case.do(name)
    assert not case.ended
    case.do("R")
    assert case.ended


def test_an_event_that_does_not_interrupt_can_happen_again_until_the_work_is_done():
    case = run(tasks("A R") + on("A", "E", MESSAGE, False) + path("start A end", "E R end"))
    assert case.do("E") == ["A", "E", "R"]
    assert case.do("E") == ["A", "E", "R", "R"]
    assert case.do("A") == ["R", "R"]


def test_a_second_token_is_not_lost_when_the_first_is_interrupted():
    fork = element("parallelGateway", "fork") + path("start fork X A end", "fork Y A")
    case = run(fork + tasks("X Y A C") + on("A", "E", MESSAGE) + path("E C end"))
    case.do("X")
    case.do("Y")
    assert case.do("E") == ["A", "C", "E"]
    assert case.do("A") == ["C"]
    case.do("C")
    assert case.ended


def test_the_first_event_after_an_event_based_gateway_wins():
    events = element("eventBasedGateway", "G") + catch("T", timer("P1D")) + catch("M", MESSAGE)
    model = events + tasks("A B") + path("start G T A G", "G M B end")
    case = run(model)
    case.wait()
    assert case.enabled == ["A"]
    assert case.do("A") == ["M"]
    assert (case.do("M"), case.due) == (["B"], 0)


def test_a_conditional_event_fires_when_a_task_makes_it_true():
    trigger = (
        "<conditionalEventDefinition><condition>${n > 5}</condition></conditionalEventDefinition>"
    )
    field = '<extensionElements><camunda:formField id="n" type="long"/></extensionElements>'
    model = element("parallelGateway", "fork") + element("userTask", "A", field) + tasks("B")
    model += catch("E", trigger) + path("start fork A end", "fork E B end")
    assert run(model).do("A", n=5) == ["E"]
    assert run(model, n=9).enabled == ["A", "B"]
    case = run(model)
    assert case.do("A", n=6) == ["B"]
    case.do("B")
    assert case.ended
