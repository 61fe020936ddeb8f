"""Conditions, questions, forms and who gets the work."""

import pytest

from marina.analysis.soundness import Verdict, check
from marina.cli.stepping.steps import StepInterpreter
from marina.core.refusals import Refusal
from marina.core.step_context import StepContext
from marina.web.forms import Form
from testbed.bpmn import NOW, Run, definitions, element, flow, load, path, process, tasks


def spec_of(content, **how):
    return load(definitions(process(content, **how)))[0]


def choice(yes, no=None, tag="exclusiveGateway", first="start A G", **attributes):
    flows = flow("G", "B", yes, name="yes") + flow("G", "C", no, name="no")
    return element(tag, "G", **attributes) + tasks("A B C") + path(first) + flows


def asked(spec, task):
    """Each field's label, with its control and options."""
    owner = spec.gateways[task]
    form = Form(spec, owner, owner.inputs, owner.outputs, None, StepContext(NOW))
    controls = (one.control for q in form.questions for one in q.slot.entries.values())
    return {one.label: (one.kind, list(one.shape.enumeration)) for one in controls}


@pytest.mark.parametrize(
    ("condition", "holds", "fails"),
    [
        ("${ok}", {"ok": True}, {"ok": False}),
        ("#{!ok}", {"ok": False}, {"ok": True}),
        ("${cost gt 9 && cost le 100}", {"cost": 10}, {"cost": 9}),
        (
            "${kind != 'a&b' || ok == true}",
            {"kind": "x", "ok": False},
            {"kind": "a&b", "ok": False},
        ),
        ('${execution.getVariable("n") % 2 == 0}', {"n": 4}, {"n": 3}),
        ("${order.total > 5}", {"order": {"total": 6}}, {"order": {"total": 5}}),
        ("${empty order.note}", {"order": {}}, {"order": {"note": "x"}}),
        ("= low < high", {"low": 9, "high": 10}, {"low": 10, "high": 9}),
        ("= a + 0.2 = 0.3", {"a": 0.1}, {"a": 0.2}),
        ("= not(ok) or n between -1 and 1", {"ok": True, "n": -1}, {"ok": True, "n": 2}),
        ('= Risk Level in ("red", "it\'s")', {"Risk_Level": "it's"}, {"Risk_Level": "green"}),
        ("= n in (1,2)", {"n": 2}, {"n": 3}),
        ("not(bpmn:getDataObject('ok'))", {"ok": False}, {"ok": True}),
    ],
)
def test_a_condition_is_evaluated_on_what_the_task_before_gives(condition, holds, fails):
    spec = spec_of(choice(condition, default="G-C"))
    assert Run(spec).do("A", **holds) == ["B"]
    assert Run(spec).do("A", **fails) == ["C"]


@pytest.mark.parametrize("condition", [None, "", "Ja", "${bean.check(x)}", "= 1 = 'a'", "(" * 999])
def test_without_a_readable_condition_the_task_before_asks(condition):
    spec = spec_of(choice(condition, name="Approved?"))
    assert asked(spec, "A") == {"Approved?": ("select", ["yes", "no"])}
    assert Run(spec).do("A", approved="no") == ["C"]
    with pytest.raises(Refusal, match="approved"):
        Run(spec).do("A")
    assert any("Approved?" in note and "is asked" in note for note in spec.warnings)


def test_a_question_after_a_worker_goes_to_the_person_before_it():
    worker = element("serviceTask", "W", camunda_topic="score")
    spec = spec_of(choice(None, first="start A W G") + worker)
    case = Run(spec)
    assert (case.do("A"), case.do("W"), case.do("G", answer="yes")) == (["W"], ["G"], ["B"])
    assert spec.root.tasks["G"].resourcing.familiar_task == "A"


def test_an_inclusive_question_takes_one_answer_or_more():
    spec = spec_of(choice(None, tag="inclusiveGateway"))
    assert Run(spec).do("A", answer={"item": ["yes", "no"]}) == ["B", "C"]
    with pytest.raises(Refusal):
        Run(spec).do("A", answer={"item": []})


def test_if_no_condition_holds_a_person_corrects_the_data():
    case = Run(spec_of(choice("${n > 5}", "${n < 0}")))
    assert case.do("A", n=3) == ["G__correct"]
    assert case.do("G__correct", n=-3) == ["C"]


def test_conditions_on_the_flows_of_an_activity_are_inclusive():
    flows = flow("A", "B", "${n > 1}") + flow("A", "C", "${n > 2}") + flow("A", "D")
    spec = spec_of(element("userTask", "A", default="A-D") + tasks("B C D") + flows)
    assert [Run(spec).do("A", n=n) for n in (1, 2, 3)] == [["D"], ["B"], ["B", "C"]]


def test_a_parallel_worker_that_leaves_a_variable_out_does_not_erase_it():
    gateways = tasks("fork join", "parallelGateway") + tasks("W X", "serviceTask")
    model = choice("${ok}", default="G-C", first="start A fork W join G") + path("fork X join")
    case = Run(spec_of(model + gateways))
    case.do("A")
    case.start(case.find("X"))
    case.do("W", ok=True)
    assert case.do("X") == ["B"]


def test_camunda_7_fields_groups_and_due_dates():
    form = """<extensionElements><camunda:formData>
      <camunda:formField id="size" label="How large?" type="enum">
        <camunda:value id="small"/><camunda:value id="large"/></camunda:formField>
      <camunda:formField id="urgent" type="boolean"/>
      <camunda:formField id="day" type="date"/></camunda:formData></extensionElements>"""
    first = element("userTask", "A", form, camunda_candidateGroups="a, b", camunda_dueDate="P2W")
    spec = spec_of(first + element("userTask", "B", camunda_assignee="${boss}") + path("A B"))
    assert asked(spec, "A") == {
        "How large?": ("select", ["small", "large"]),
        "Urgent": ("checkbox", []),
        "Day": ("date", []),
    }
    assert spec.root.tasks["A"].resourcing.roles == ("a", "b")
    assert spec.gateways["A"].attributes["due"] == "P14D"
    assert spec.root.tasks["B"].resourcing.participant_variables == ("boss",)
    case = Run(spec, boss="ada")
    case.do("A", size="large")
    assert case.input(case.find("B")) == {"size": "large", "urgent": False, "boss": "ada"}


def test_camunda_8_forms_job_types_and_mappings():
    form = """<extensionElements><zeebe:userTaskForm id="f">{"components": [{"components": [
      {"key": "cost", "type": "number", "validate": {"required": true}}]}]}
      </zeebe:userTaskForm></extensionElements>"""
    use = '<extensionElements><zeebe:formDefinition formKey="a:b:f"/></extensionElements>'
    job = """<extensionElements><zeebe:taskDefinition type="charge-card"/><zeebe:ioMapping>
      <zeebe:input source="=cost * 2" target="sum"/><zeebe:output source="=id" target="receipt"/>
      </zeebe:ioMapping></extensionElements>"""
    model = form + element("userTask", "A", use) + element("serviceTask", "W", job) + path("A W")
    case = Run(spec_of(model))
    case.do("A", cost=21)
    assert case.spec.gateways["W"].attributes == {"topic": "charge-card"}
    assert case.input(case.find("W"))["sum"] == "42"
    case.do("W", id="R-1")
    assert case.output()["receipt"] == "R-1"


def test_lanes_are_roles_and_scripts_go_to_workers():
    inner = element("lane", "l2", "<flowNodeRef>B</flowNodeRef>", name="Head\nclerk")
    members = "<flowNodeRef>A</flowNodeRef><flowNodeRef>B</flowNodeRef>"
    lanes = element("lane", "l1", f"{members}<childLaneSet>{inner}</childLaneSet>", name="Desk")
    script = element("scriptTask", "S", "<script>exit()</script>")
    content = f"<laneSet>{lanes}</laneSet>" + tasks("A B") + script + path("A B S")
    spec = spec_of(content, executable=False)
    assert [spec.root.tasks[name].resourcing.roles for name in "AB"] == [("Desk",), ("Head clerk",)]
    assert spec.gateways["S"].service
    assert "has a script, which is not run" in " ".join(spec.warnings)


def test_a_worker_that_works_alone_may_give_any_variable():
    model = tasks("W", "serviceTask") + element("userTask", "A", camunda_assignee="${boss}")
    case = Run(spec_of(model + path("W A")))
    case.do("W", boss="ada")
    assert case.data()["boss"] == "ada"


def test_a_flag_that_a_worker_did_not_give_is_not_taken_for_false():
    case = Run(spec_of(choice("${ok}", "${!ok}", first="start A W G") + tasks("W", "serviceTask")))
    case.do("A")
    assert case.do("W") == ["G__correct"]


def test_an_inclusive_block_without_a_default_flow_is_sound():
    model = choice("${n > 5}", "${n > 9}", "inclusiveGateway") + tasks("J", "inclusiveGateway")
    case = Run(spec_of(model + path("B J end", "C J")))
    assert case.do("A", n=0) == ["G__correct"]
    assert case.do("G__correct", n=10) == ["B", "C"]
    assert check(case.spec).verdict is Verdict.SOUND


def test_made_up_answers_get_out_of_a_loop():
    model = element("exclusiveGateway", "G") + tasks("A") + path("start A G A", "G end")
    case = Run(spec_of(model))
    StepInterpreter(case, 0, True, None).go_to_end()
    assert case.ended
