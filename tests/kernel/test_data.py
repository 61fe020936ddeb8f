import pytest

from marina.core import commands, events
from marina.core.items import Status
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from testbed.models import load, net, task, var
from tests.kernel.driver import Driver, document

ORDER = net(
    "Order",
    "start > Check > Ship > end",
    task("Check", reads="cost note", writes="cost ok"),
    inputs={"cost": "long", "note": "string"},
    outputs={"cost": "long"},
    locals={"ok": "boolean=true"},
)


@pytest.fixture
def case():
    case = Driver(load(ORDER)).launch(cost=5, note="first")
    case.start("Check")
    return case


@pytest.mark.parametrize(
    ("data", "fields"),
    [
        (document(cost="12,5", ok="maybe"), ["cost", "ok"]),
        (document(cost=1), ["ok"]),
        (document(ok="true", cost=1), ["cost"]),
        (document(cost=1, ok="true", extra=1), ["extra"]),
        ("<data><cost>", [""]),
    ],
)
def test_a_wrong_check_in_names_its_fields_and_can_be_corrected(case, data, fields):
    refusal = case.refused(commands.CompleteItem(".1:Check", data))
    assert (refusal.cause, [fault.field for fault in refusal.faults]) == (Cause.INVALID, fields)
    case.do(commands.CompleteItem(".1:Check", document(cost=7, ok="false")))
    assert (case.value("cost"), case.value("ok")) == ("7", "false")


@pytest.mark.parametrize(
    "values", [{"cost": "x", "note": ""}, {"note": ""}, {"cost": 1, "note": "", "ok": "true"}]
)
def test_a_launch_with_wrong_missing_or_unknown_parameters_is_refused(values):
    with pytest.raises(Refusal, match="Cannot launch Order"):
        Driver(load(ORDER)).launch(**values)


def test_the_output_holds_only_output_parameters_and_an_ended_case_only_answers_reads(case):
    view = case.complete("Check", ok="true").complete("Ship").view()
    assert view.output == "<Order><cost>5</cost></Order>"
    assert case.value("note") == "first"
    assert case.do(commands.ReadItems()).items == []
    assert case.refused(commands.CancelCase()).cause is Cause.CONFLICT
    assert case.refused(commands.Launch()).cause is Cause.CONFLICT
    assert case.refused(commands.StartItem(":Ship")).cause is Cause.NOT_FOUND
    assert not case.wait(1).last.changed


def test_an_empty_input_is_left_out_of_the_item():
    case = Driver(load(ORDER)).launch()
    assert case.do(commands.ReadInput(":Check")).text == "<Check></Check>"
    assert not case.last.changed


@pytest.mark.parametrize("query", ["<n>x</n>", "<m>1</m>", "1", "(<n/>, <n>1</n>)"])
@pytest.mark.parametrize("kind", ["long", "boolean"])
def test_an_input_that_does_not_fit_refuses_the_check_out(query, kind):
    reading = task("A", inputs={"n": kind}, starting={"n": query})
    case = Driver(load(net("Net", "start > A > end", reading))).launch()
    assert "input n of A" in case.refused(commands.StartItem(":A")).message


def test_a_default_fills_an_output_and_an_optional_one_may_be_left_out():
    optional = var("long", attributes={"optional": "true"})
    outputs = {"a": var("long", default="4"), "b": var("long", default="5"), "c": optional}
    writing = task("A", writes="a b c", outputs=outputs)
    variables = dict.fromkeys("abc", "long=1")
    case = Driver(load(net("Net", "start > A > B > end", writing, locals=variables))).launch()
    case.do(commands.CompleteItem(":A", "<A><b/></A>", start=True))
    assert [case.value(name) for name in "abc"] == ["4", "5", ""]


def test_declared_attributes_go_out_escaped_and_do_not_come_back():
    label = var("string", "x", attributes={"label": 'R&D "1"'})
    editing = task("A", reads="v", writes="v", attributes={"title": "<b>"})
    case = Driver(load(net("Net", "start > A > B > end", editing, locals={"v": label}))).launch()
    data = case.start("A").data
    assert data == '<A title="&lt;b&gt;"><v label="R&amp;D &quot;1&quot;">x</v></A>'
    case.do(commands.CompleteItem(".1:A", data))
    assert case.view().data == "<Net><v>x</v></Net>"


def test_names_need_not_be_ascii():
    checking = task("Überprüfung", reads="größe", writes="größe")
    root = net("Bestellung", "start > Überprüfung > Ω > end", checking, inputs={"größe": "string"})
    case = Driver(load(root)).launch(größe="東京")
    assert case.start("Überprüfung").data == "<Überprüfung><größe>東京</größe></Überprüfung>"
    assert case.complete("Überprüfung", größe="Zoë").value("größe") == "Zoë"


def test_case_data_can_be_corrected_and_the_item_shows_it_also_after_a_restart(case):
    case.refused(commands.UpdateCaseData(document(cost="x")))
    case.refused(commands.UpdateCaseData(document(nothing=1)))
    assert case.refused(commands.UpdateCaseData(document(), ".9")).cause is Cause.NOT_FOUND
    case.do(commands.UpdateCaseData(document(note="second")))
    assert "second" in case.item("Check").data
    item = case.do(commands.RestartItem(".1:Check")).items[0]
    assert (item.status, "second" in item.data) == (Status.EXECUTING, True)


def test_an_items_data_can_be_corrected(case):
    case.refused(commands.UpdateItemData(".1:Check", document(cost="x")))
    case.do(commands.UpdateItemData(".1:Check", document(cost=8)))
    assert case.item("Check").data == "<Check><cost>8</cost><note>first</note></Check>"


def test_a_skip_passes_inputs_on_and_blanks_what_is_output_only():
    case = Driver(load(ORDER)).launch(cost=5, note="first")
    assert case.do(commands.SkipItem(":Check")).items[0].status is Status.COMPLETE
    assert (case.value("cost"), case.value("ok"), case.enabled()) == ("5", "false", ["Ship"])


def test_a_forced_or_failed_item_needs_only_some_of_its_outputs(case):
    case.refused(commands.CompleteItem(".1:Check", document(cost="x"), force=True))
    reply = case.do(commands.CompleteItem(".1:Check", document(cost=9), force=True))
    assert (reply.items[0].status, case.value("cost")) == (Status.FORCED_COMPLETE, "9")
    assert case.do(commands.CancelItem(":Ship", failed=True)).items[0].status is Status.FAILED
    assert case.view().state is CaseState.COMPLETED


def test_cancelling_the_only_item_ends_the_case_as_in_yawl(case):
    case.do(commands.CancelItem(".1:Check"))
    assert [(type(e), e.item.status) for e in case.last.events[:-1]] == [
        (events.ItemChanged, Status.CANCELLED),
        (events.ItemCancelled, Status.CANCELLED),
        (events.ItemCancelled, Status.PARENT),
    ]
    assert isinstance(case.last.events[-1], events.CaseCompleted)


def test_case_data_cannot_grow_past_its_limit():
    copying = task("A", writes="b")
    root = net("Net", "start > A > end", copying, inputs={"a": "string"}, locals={"b": "string"})
    case = Driver(load(root)).launch(a="x" * 3_000_000)
    too_much = commands.CompleteItem(":A", document(b="é" * 1_500_000), start=True)
    assert case.refused(too_much).cause is Cause.LIMIT


def priced():
    schema = (
        '<xs:complexType name="Price"><xs:simpleContent><xs:extension base="xs:long">'
        '<xs:attribute name="currency" type="xs:string"/></xs:extension></xs:simpleContent>'
        '</xs:complexType><xs:complexType name="Bill"><xs:sequence>'
        '<xs:element name="sum" type="Price"/></xs:sequence></xs:complexType>'
    )
    bill = var("Bill", attributes={"label": "The bill"})
    edits = [task(name, reads="bill", writes="bill") for name in ("A", "B")]
    root = net("Net", "start > A > B > end", *edits, inputs={"bill": bill})
    return Driver(load(root, schema=schema)).launch(bill='<sum currency="EUR">1</sum>')


def test_optional_attributes_survive_a_launch_a_correction_and_a_merged_check_in():
    case = priced().complete("A")
    assert '<bill><sum currency="EUR">1</sum></bill>' in case.view().data
    case.do(commands.UpdateCaseData('<d><bill><sum currency="USD">2</sum></bill></d>'))
    assert 'currency="USD"' in case.view().data
    assert 'currency="CHF"' in case.complete("B", bill='<sum currency="CHF">3</sum>').view().data


def test_only_a_check_in_from_yawls_interfaces_drops_optional_attributes():
    data = '<A><bill><sum currency="EUR">2</sum></bill></A>'
    for strip, kept in (True, "<sum>2</sum>"), (False, '<sum currency="EUR">2</sum>'):
        case = priced()
        case.do(commands.CompleteItem(case.start("A").id, data, strip=strip))
        assert kept in case.view().data
