import pytest

from marina.core.reader import check_file, check_specifications
from marina.core.refusals import Cause, Refusal
from testbed.corpus import YAWL, needs_shared
from testbed.models import instances, list_type, model, net, task, timer, var

PLAIN = model("start > A > B > end")
CHOICE = model(net("Net", "start > A > B, C, D > end", task("A", when={"B": "1", "C": "2"})))
VARIABLES = {"n": "long", "list": "List"}


def with_a(**options):
    only = net("Net", "start > A > end", task("A", **options), locals=VARIABLES)
    return model(only, schema=list_type())


def with_variable(variable, schema=""):
    return model(net("Net", "start > A > end", locals={"v": variable}), schema=schema)


def refusal_of(document):
    with pytest.raises(Refusal) as caught:
        check_specifications(document)
    assert caught.value.cause is Cause.INVALID
    return caught.value


# A file, the element at fault, text on the line at fault, and the reason.
BROKEN = [
    ("<definitions/>", "definitions", "<def", "starts with <specificationSet>"),
    (PLAIN.replace('"4.0"', '"5.0"'), "specificationSet", "5.0", "one of the versions"),
    (PLAIN.replace('"4.0"', '"Beta 7.1"'), "specificationSet", "Beta", "save it again"),
    (
        PLAIN.replace("yawlfoundation.org/yawlschema", "yawl.fit.qut.edu.au/"),
        "specificationSet",
        "qut.edu",
        "Beta format",
    ),
    (PLAIN.replace("yawlschema", "other"), "specificationSet", "other", "namespace"),
    (PLAIN.replace("decomposesTo", "decomposeTo", 1), "A", "decomposeTo", "is it <decomposesTo>?"),
    (PLAIN.replace('<join code="xor"/>', "", 1), "A", '<task id="A"', "needs a <join>"),
    (PLAIN.replace('"xor"', '"nor"', 1), "A", "nor", 'but has "nor"'),
    (PLAIN.replace(' isRootNet="true"', ""), "Net", "uri=", "exactly one net with isRootNet"),
    (PLAIN.replace('<task id="B"', '<task id="A"'), "A", "<name>B", "already has this id"),
    (PLAIN.replace('Ref id="B"', 'Ref id="X"'), "A", '"X"', "not in the net"),
    (PLAIN.replace('To id="B"', 'To id="X"'), "B", '"X"', "not in the file"),
    (model("start > A > start, end"), "A", '<task id="A"', "into the input condition"),
    (model("start > c > A > end"), "start", "<inputCondition", "a task between them"),
    (model("start > A > end; B > A"), "B", '<task id="B"', 'from "start" to the task "B"'),
    (model("start > A > end, B; B > C > B"), "B", '<task id="B"', 'from the task "B" to "end"'),
    (CHOICE.replace("<isDefaultFlow/>", ""), "A", "ordering", "exactly one default flow"),
    (CHOICE.replace('ordering="1"', 'ordering="0"'), "A", "ordering", "the ordering 0"),
    (CHOICE.replace('split code="xor"', 'split code="and"'), "A", "ordering", "AND-split"),
    (CHOICE.replace(">2<", ">2 +<"), "A", "2 +", 'predicate of the flow to "C"'),
    (with_a(cancels="X"), "A", '"X"', 'cancels "X"'),
    (with_a(inputs={"p": "long"}), "A", '<task id="A"', 'no mapping for the input parameter "p"'),
    (with_a(completed={"x": "<x/>"}), "A", "<mapsTo>x", "no variable"),
    (with_a(completed={"n": "<n>{</n>"}), "A", "<mapsTo>n", "not a valid query"),
    (with_a(completed={"n": "#external:Db:n"}), "A", "<mapsTo>n", "external data gateway"),
    (with_a(empty=True, writes="n"), "A", '<task id="A"', "needs a decomposition"),
    (with_a(instances=instances("list", minimum=3, maximum=2)), "A", "<minimum>", "above"),
    (with_a(instances=instances("list", threshold=0)), "A", "<threshold>", "at least 1"),
    (with_a(timer=timer("5 minutes")), "A", "<timer>", "a duration such as"),
    (with_a(timer=timer()), "A", "<timer>", "one of <expiry>"),
    (with_a(subnet="Net"), "A", '<task id="A"', "never creates a work item"),
    (with_variable("Ghost"), "v", "Ghost", "does not define"),
    (with_variable("long=many"), "v", "many", 'must be a whole number, but is "many"'),
    (with_variable(var("anyType", "<a>")), "v", "initialValue", "is not XML"),
    (
        with_variable("long", "\n\n" + list_type(type="Ghost")),
        "schema",
        "Ghost",
        "does not resolve",
    ),
]


@pytest.mark.parametrize(("text", "element", "near", "reason"), BROKEN, ids=[b[3] for b in BROKEN])
def test_a_broken_file_is_refused_with_element_and_line(text, element, near, reason):
    refusal = refusal_of(text)
    fault = next(fault for fault in refusal.faults if reason in fault.message)
    assert fault.field == element
    assert near in text.splitlines()[fault.line - 1]
    assert f"line {fault.line}" in refusal.message


def test_yawls_own_predicates_are_not_taken_for_xquery():
    text = CHOICE.replace(">1<", ">timer(A) = 'expired'<").replace(">2<", ">cost() &gt; 50<")
    assert check_specifications(text)[0].root.tasks["A"].flows[1].predicate.text == "cost() > 50"


def test_a_file_with_thousands_of_faults_gets_a_short_answer():
    refusal = refusal_of(PLAIN.replace("<join", "<x/>" * 5000 + "<join"))
    assert (len(refusal.faults), len(refusal.message) < 1000) == (50, True)


@needs_shared
@pytest.mark.parametrize(
    ("name", "element", "line", "reason"),
    [
        ("AutomatedTimerTask", "A", 20, "no mapping for the input parameter"),
        ("WPC10AbitraryCycles", "B", 53, "no mapping for the input parameter"),
        ("Tutorial8start", "Decide_on_menu", 80, "flows nowhere"),
        ("WPC17InterleavedParallelRouting", "STILL_TODO", 78, "flows nowhere"),
        ("cycle-of-empty-tasks", "A", 11, "never creates a work item"),
        ("instances-without-decomposition", "Vote", 11, "needs a decomposition"),
        ("or-split-without-predicate", "Open", 10, "needs a predicate"),
        ("test", "unnamed_1", 126, '"restict"'),
    ],
)
def test_a_file_that_yawl_refuses_is_refused_for_its_real_fault(name, element, line, reason):
    fault = refusal_of((YAWL / f"specs/refused/{name}.yawl").read_bytes()).faults[0]
    assert (fault.field, fault.line, reason in fault.message) == (element, line, True)


def test_a_file_that_outgrows_the_limit_as_utf_8_is_not_stored():
    padded = PLAIN.replace("UTF-8", "ISO-8859-1") + f"<!--{'é' * 3_000_000}-->" * 2
    with pytest.raises(Refusal, match="at most 10,485,760"):
        check_file(padded.encode("latin-1"))
