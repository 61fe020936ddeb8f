"""Where BPMN differs from YAWL, and its loops and subprocesses."""

import pytest

from marina.analysis.soundness import Verdict, check
from marina.core.refusals import Refusal
from testbed.bpmn import Run, definitions, element, flow, load, path, process, tasks

FORK = element("parallelGateway", "fork")


def run(content, *others, **data):
    return Run(load(definitions(process(content), *others))[0], **data)


def many(*content, **attributes):
    return element("multiInstanceLoopCharacteristics", "many", "".join(content), **attributes)


@pytest.mark.parametrize(
    "ends", [path("A end", "B end", "C end"), path("A end") + tasks("x", "endEvent") + path("B x")]
)
def test_a_process_ends_with_its_last_token(ends):
    case = run(FORK + tasks("A B C") + path("start fork A", "fork B", "fork C") + ends)
    assert case.do("A") == ["B", "C"]
    assert case.do("B") == ["C"]
    assert not case.ended
    case.do("C")
    assert case.ended
    assert check(case.spec).verdict is Verdict.SOUND


def test_a_terminate_event_ends_the_other_branches_and_is_waited_for():
    stop = element("endEvent", "stop", "<terminateEventDefinition/>")
    model = FORK + stop + tasks("A B") + path("start fork A end", "fork B stop")
    first, second = run(model), run(model)
    first.do("B")
    assert first.ended
    assert second.do("A") == ["B"]
    second.do("B")
    assert second.ended


def test_an_activity_runs_twice_at_once():
    case = run(FORK + tasks("A B C") + path("start fork A C end", "fork B C"))
    case.do("A")
    case.start(case.find("C"))
    assert case.do("B") == ["C", "C"]
    assert case.do("C") == ["C"]
    case.do("C")
    assert case.ended


def test_two_flows_between_the_same_elements_carry_two_tokens():
    case = run(FORK + tasks("A") + path("start fork A end") + flow("fork", "A", id="again"))
    assert case.enabled == ["A", "A"]


def test_a_process_without_events_starts_with_all_that_has_no_incoming_flow():
    case = run(tasks("A B C") + path("A C"))
    assert case.enabled == ["A", "B"]
    assert case.do("A") == ["B", "C"]


def test_of_several_start_events_one_is_picked():
    case = run(tasks("mail phone", "startEvent") + tasks("A B") + path("mail A", "phone B"))
    assert case.enabled == ["mail", "phone"]
    assert case.do("phone") == ["B"]


def test_a_link_continues_at_its_other_half():
    link = '<linkEventDefinition name="over"/>'
    links = element("intermediateThrowEvent", "go", link)
    links += element("intermediateCatchEvent", "come", link)
    assert run(links + tasks("A B") + path("start A go", "come B end")).do("A") == ["B"]


def test_a_called_process_shares_data_and_is_no_specification_of_its_own():
    main = element("callActivity", "call", calledElement="Q") + element("exclusiveGateway", "G")
    main += tasks("yes no") + path("start call G")
    main += flow("G", "yes", "${ok}") + flow("G", "no", "${!ok}")
    (spec,) = load(definitions(process(main), process(tasks("inner"), "Q")))
    assert Run(spec).do("inner", ok=False) == ["no"]


def test_a_subprocess_ends_with_its_last_token():
    case = run(element("subProcess", "S", tasks("A B")) + tasks("C") + path("start S C end"))
    assert case.do("A") == ["B"]
    assert case.do("B") == ["C"]


def test_a_loop_repeats_while_its_condition_holds_and_up_to_its_maximum():
    condition = "<loopCondition>${more}</loopCondition>"
    loop = element("standardLoopCharacteristics", "loop", condition, loopMaximum="3")
    model = element("userTask", "A", loop) + tasks("B") + path("start A B end")
    case = run(model)
    assert [case.do("A", more=True) for _ in range(3)] == [["A"], ["A"], ["B"]]
    assert run(model).do("A", more=False) == ["B"]


def test_a_loop_without_a_condition_asks():
    case = run(element("task", "A", "<standardLoopCharacteristics/>") + tasks("B") + path("A B"))
    assert case.do("A", do_this_again="Yes") == ["A"]
    assert case.do("A", do_this_again="No") == ["B"]


def test_parallel_instances_end_at_their_completion_condition():
    enough = "<completionCondition>${nrOfCompletedInstances >= 2}</completionCondition>"
    loop = many("<loopCardinality>3</loopCardinality>", enough)
    case = run(element("userTask", "A", loop) + tasks("B") + path("start A B end"))
    assert case.enabled == ["A"] * 3
    assert case.do("A") == ["A"] * 2
    assert case.do("A") == ["B"]


@pytest.mark.parametrize("sequential", ["true", "false"])
def test_each_entry_of_a_collection_gets_an_instance(sequential):
    loop = many(camunda_collection="${who}", camunda_elementVariable="one", isSequential=sequential)
    model = element("userTask", "A", loop) + tasks("B") + path("start A B end")
    case, seen = run(model, who={"item": ["Ann", "Bo"]}), []
    assert len(case.enabled) == (1 if sequential == "true" else 2)
    while "A" in case.enabled:
        seen.append(case.input(case.find("A"))["one"])
        case.do("A")
    assert (seen, case.enabled) == (["Ann", "Bo"], ["B"])
    assert run(model, who={"item": []}).enabled == ["B"]


def test_the_results_of_instances_are_collected():
    settings = (
        '<extensionElements><zeebe:loopCharacteristics inputCollection="=who" inputElement="one"'
        ' outputCollection="votes" outputElement="=vote"/></extensionElements>'
    )
    case = run(element("userTask", "A", many(settings)), who={"item": ["Ann", "Bo"]})
    case.do("A", vote="for")
    case.do("A", vote="against")
    assert case.output()["votes"] == {"item": ["for", "against"]}


def test_a_person_lists_the_instances_that_the_file_leaves_open():
    case = run(element("task", "A", many(), name="Review"))
    assert case.do("A__list", review_list={"item": ["north", "south"]}) == ["A", "A"]


@pytest.mark.parametrize(
    ("content", "culprit", "advice"),
    [
        (tasks("A B") + path("start A B A"), "B", "no way out"),
        (tasks("A B C") + path("start A", "B C B"), "B", "cannot be reached"),
        (FORK + tasks("A") + path("start A", "fork A"), "fork", "Draw a flow to it"),
        (tasks("A") + path("start A nothing"), "A-nothing", "Attach its loose end"),
        (element("subProcess", "S", tasks("A")) + tasks("B") + path("B A"), "B-A", "another pool"),
        (element("subProcess", "S", tasks("A"), triggeredByEvent="true"), "S", "boundary event"),
        (element("task", "A", isForCompensation="true"), "A", "ordinary tasks"),
        (tasks("A") + element("boundaryEvent", "B", attachedToRef="gone"), "B", "edge"),
    ],
)
def test_what_cannot_run_is_refused_by_element_and_line(content, culprit, advice):
    document = definitions(process(content))
    with pytest.raises(Refusal) as refused:
        load(document)
    (fault,) = refused.value.faults
    assert fault.field == culprit
    assert advice in fault.message
    assert f'id="{culprit}"' in document.splitlines()[fault.line - 1]


def test_a_parallel_join_waits_for_all_branches_in_every_round():
    """As the standard says. SpiffWorkflow 3.2 can pass a join of three early in a later round."""
    model = FORK + element("parallelGateway", "join") + tasks("merge G", "exclusiveGateway")
    model += tasks("A B C D") + path(
        "start merge fork A join D G end", "fork B join", "fork C join"
    )
    case = run(model + flow("G", "merge", "${again}"))
    for name in "CAB":
        case.do(name)
    case.do("D", again=True)
    assert (case.do("B"), case.do("A"), case.do("C")) == (["A", "C"], ["C"], ["D"])
