"""A correction holds against all work that was under way when it was made."""

import random

import pytest

from marina.core import commands
from marina.core.automation.codelets import CODELET
from marina.core.documents import parse
from marina.core.items import Actor, Status
from marina.core.merging import merge, same
from marina.core.refusals import Cause, Refusal
from testbed.models import copy, instances, list_type, load, net, task, timer, var
from tests.automation.test_order import Automated
from tests.kernel.driver import ADMIN, CLIENT, HOUR, MONDAY, Driver, document, listed

COST = {"cost": "decimal=48000", "note": "string=new"}
DEVICE = Actor("laptop", "device:1")


def checking(*tasks, flows="start > A > B > end", **options):
    first = task("A", reads="cost note", writes="cost note", **options)
    return Driver(load(net("Net", flows, first, *tasks, locals=COST))).launch()


def correct(case, **values):
    case.do(commands.UpdateCaseData(document(**values)), ADMIN)
    return case


def shown(item, name="cost"):
    return parse(item.data).findtext(name)


@pytest.mark.parametrize("untouched", ["48000", "48000.00"])
@pytest.mark.parametrize("how", [{}, {"merge": True}, {"force": True}, {"strip": True}])
def test_an_untouched_value_does_not_undo_a_correction(untouched, how):
    case = checking()
    item = case.start("A")
    assert shown(correct(correct(case, cost=60000), cost=84000).item("A")) == "84000"
    case.do(commands.CompleteItem(item.id, document(cost=untouched, note="seen"), **how))
    assert (case.value("cost"), case.value("note")) == ("84000", "seen")


def test_nor_does_an_output_that_is_left_out_or_empty_or_timed_out():
    case = correct(checking(), note="")
    case.start("A")
    correct(case, cost=84000, note="by the administrator").complete("A", note="")
    assert (case.value("cost"), case.value("note")) == ("84000", "by the administrator")
    case = checking(timer=timer("PT1H"))
    case.start("A")
    assert correct(case, cost=84000).wait(HOUR).value("cost") == "84000"


def test_a_new_value_wins_and_so_does_the_old_one_from_whoever_has_seen_the_correction():
    case = checking()
    case.start("A")
    assert correct(case, cost=84000).complete("A", cost=50000).value("cost") == "50000"
    case = checking()
    case.start("A")
    item = correct(case, cost=84000).item("A")
    case.do(commands.CompleteItem(item.id, document(cost=48000, note=""), based_on=item.data))
    assert case.value("cost") == "48000"


@pytest.mark.parametrize(("draft", "expected"), [("", "48000"), ("cost=48000", "84000")])
def test_a_released_item_starts_with_the_correction(draft, expected):
    case = checking()
    item = case.start("A")
    case.do(commands.SaveDraft(item.id, draft))
    case.do(commands.ReleaseItem(item.id))
    assert shown(correct(case, cost=84000).start("A")) == "84000"
    assert case.complete("A", cost=48000).value("cost") == expected


def test_a_correction_of_the_item_itself_holds_too():
    case = checking()
    item = case.start("A")
    case.do(commands.UpdateItemData(item.id, document(cost=84000)), ADMIN)
    assert case.complete("A", cost=48000).value("cost") == "84000"


def test_what_is_worked_out_from_an_untouched_value_follows_the_correction():
    renamed = task(
        "A",
        inputs={"price": "long"},
        outputs={"price": "long"},
        starting={"price": copy("Net", "cost", "price")},
        completed={"cost": copy("A", "price", "cost"), "note": "<note>{/A/price * 2}</note>"},
    )
    case = Driver(load(net("Net", "start > A > B > end", renamed, locals=COST))).launch()
    case.start("A")
    correct(case, cost=84000).complete("A", price=48000)
    assert (case.value("cost"), case.value("note")) == ("84000", "168000")


def test_a_retry_runs_on_the_corrected_input():
    divide = task("A", codelet="Own", reads="quantity", writes="result")
    variables = {"quantity": "long=0", "result": "long"}
    case = Automated(load(net("Net", "start > A > B > end", divide, locals=variables))).launch()
    (item,) = case.running()
    failure = commands.CodeletResult(item.id, item.started_at, failure="Division by zero")
    case.do(commands.Report([failure]), CODELET)
    correct(case, quantity=4).do(commands.RetryIncident(case.view().incidents[0].serial))
    assert [shown(item, "quantity") for item in case.running()] == ["4"]


def nested():
    both = {"cost": "decimal"}
    inner = task("A", reads="cost", writes="cost")
    call = {"reads": "cost", "writes": "cost"}
    return Driver(
        load(
            net("Net", "start > S > B > end", task("S", subnet="Sub", **call), locals=COST),
            net(
                "Sub", "start > T > end", task("T", subnet="In", **call), inputs=both, outputs=both
            ),
            net("In", "start > A > C > end", inner, inputs=both, outputs=both),
        )
    ).launch()


def test_a_correction_reaches_running_subnets_and_beats_what_they_wrote_before_it():
    case = nested()
    case.start("A")
    assert (
        correct(case, cost=84000).complete("A", cost=48000).complete("C").value("cost") == "84000"
    )
    case = correct(nested().complete("A", cost=50000), cost=84000)
    assert case.complete("C").value("cost") == "84000"


def many(**options):
    each = task("A", instances=instances("items", into="items"), **options)
    variables = {"items": var("List", listed(0, 0, 0))}
    both = {"item": "string"}
    sub = net("Sub", "start > C > end", inputs=both, outputs=both)
    root = net("Net", "start > A > B > end", each, locals=variables)
    return Driver(load(root, sub, schema=list_type())).launch()


def test_each_instance_gets_the_correction_of_its_own_entry():
    case = many().complete("A", item=0)
    case.start("A")
    correct(case, items=listed(1, 2, 0))
    assert case.refused(commands.UpdateCaseData(document(items=listed(1)))).cause is Cause.CONFLICT
    assert shown(case.items(Status.FIRED)[0], "item") == "0"
    assert case.complete("A", "A", item=0).value("items") == "1,2,0"
    case = correct(many(subnet="Sub").complete("C"), items=listed(1, 0, 3))
    assert case.complete("C", "C").value("items") == "1,0,3"


@pytest.mark.parametrize("started", [False, True])
def test_offline_work_does_not_undo_a_correction(started):
    second = task("B", reads="cost", writes="cost")
    case = checking(second, flows="start > A > B > C > end")
    case.do(commands.Reserve(("A", "B"), MONDAY + HOUR), DEVICE)
    if started:
        case.start("A", DEVICE)
    correct(case, cost=84000).complete("A", actor=DEVICE, cost=48000, note="on site")
    case.complete("B", actor=DEVICE, cost=48000)
    assert (case.value("cost"), case.value("note")) == ("84000", "on site")


def test_changes_that_do_not_fit_together_are_a_conflict():
    schema = (
        '<xs:complexType name="Pay"><xs:choice><xs:element name="cash" type="xs:long"/>'
        '<xs:element name="card" type="xs:long"/></xs:choice></xs:complexType>'
    )
    variables = {"pay": var("Pay", "<cash>1</cash>")}
    root = net("Net", "start > A > B > end", task("A", reads="pay", writes="pay"), locals=variables)
    case = Driver(load(root, schema=schema)).launch()
    item = case.start("A")
    correct(case, pay="<card>1</card>")
    refusal = case.refused(commands.CompleteItem(item.id, document(pay="<cash>2</cash>")), CLIENT)
    assert (refusal.cause, "was corrected" in refusal.message) == (Cause.CONFLICT, True)
    assert case.complete("A", pay="<card>2</card>").value("pay") == "2"


@pytest.mark.parametrize(
    ("base", "earlier", "later", "merged"),
    [
        ("<a>1</a><b>1</b>", "<a>2</a><b>1</b>", "<a>1</a><b>3</b>", "<a>2</a><b>3</b>"),
        ("<a>1</a>", "<a>1</a><b>2</b>", "<a>3</a>", "<a>3</a><b>2</b>"),
        ("<a>1</a><b>1</b>", "<a>1</a>", "<a>3</a><b>1</b>", "<a>3</a>"),
        ('<a u="m">1</a>', '<a u="km">1</a>', '<a u="m">3</a>', '<a u="km">3</a>'),
        ("<a>6</a><b>6</b>", "<a>06</a><b>6</b>", "<a>6</a><b>06</b>", "<a>06</a><b>06</b>"),
        ("", "true", "false", "true"),
        ("x <b>y</b>", "x <b>z</b>", "w <b>y</b>", "w <b>y</b>"),
        (listed(1, 2, 3), listed(1, 2, 9), listed(2, 3), listed(2, 9)),
        (listed(1, 2), listed(1, 2, 3), listed(7, 2), listed(7, 2, 3)),
        (listed(1, 2), listed(2), listed(1, 2, 4), listed(2, 4)),
        (listed(1), listed(1, 2), listed(1, 2, 3), listed(1, 2, 3)),
    ],
)
def test_parts_of_one_value_are_merged(base, earlier, later, merged):
    assert merge(*(f"<v>{text}</v>" for text in (base, earlier, later))) == f"<v>{merged}</v>"


def test_edits_to_different_cells_of_a_table_all_survive():
    def table(cells):
        rows = (
            f"<r><a>{a}</a><b>{b}</b></r>" for a, b in zip(cells[::2], cells[1::2], strict=True)
        )
        return f"<v>{''.join(rows)}</v>"

    dice = random.Random(1)
    for _ in range(300):
        base = [dice.randrange(3) for _ in range(2 * dice.randint(1, 5))]
        owners = [dice.randrange(3) for _ in base]

        def edited(*by, base=base, owners=owners):
            return table([n + 10 * o if o in by else n for n, o in zip(base, owners, strict=True)])

        assert same(merge(table(base), edited(1), edited(2)), edited(1, 2))


def test_long_lists_are_merged_unless_their_entries_cannot_be_told_apart():
    def merged(*lists):
        return merge(*(f"<v>{listed(*entries)}</v>" for entries in lists))

    base = [n % 150 for n in range(5000)]
    assert merged(base, [-1, *base], base[:-1]) == f"<v>{listed(-1, *base[:-1])}</v>"
    with pytest.raises(Refusal, match="cannot be told apart"):
        merged(base, [-1, *base], [n * 7 % 150 for n in base[5:]])
