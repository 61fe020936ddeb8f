import pytest

from marina.core import commands, events
from marina.core.items import Status
from marina.core.kernel.tokens import split_allows, split_options
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from testbed.models import instances, list_type, load, net, task
from tests.kernel.driver import Driver, listed


def launched(flows, *tasks, **variables):
    return Driver(load(net("Net", flows, *tasks, **variables))).launch()


def test_a_check_out_makes_a_parent_and_a_numbered_child():
    case = launched("start > A > Pass > B > end", task("Pass", empty=True))
    assert case.start("A").id == ".1:A"
    assert [(e.old, e.item.status) for e in case.last.events] == [
        (Status.ENABLED, Status.PARENT),
        (Status.FIRED, Status.EXECUTING),
    ]
    assert [i.id for i in case.do(commands.ReadItems(":A", children=True)).items] == [".1:A"]
    assert case.complete("A").start("B").id == ".3:B"
    assert case.complete("B").view().state is CaseState.COMPLETED
    assert case.index == {}


def test_an_and_join_waits_for_every_branch():
    case = launched("start > A > B, C > D > end", task("D", join="and")).complete("A", "B")
    assert case.enabled() == ["C"]
    assert case.complete("C").enabled() == ["D"]


@pytest.mark.parametrize(
    ("split", "n", "expected"),
    [("xor", 9, "C"), ("xor", 2, "B"), ("xor", 0, "D"), ("or", 9, "BC"), ("or", 0, "D")],
)
def test_a_split_tries_predicates_in_order_and_then_its_default(split, n, expected):
    choice = task("A", split=split, writes="n", when={"C": "/Net/n > 5", "B": "/Net/n > 1"})
    case = launched("start > A > B, C, D > end", choice, locals={"n": "long"})
    assert case.complete("A", n=n).enabled() == list(expected)


@pytest.mark.parametrize("call", ["cost() < 50", "cheapestResource(A) != ''"])
@pytest.mark.parametrize("empty", [False, True])
def test_a_choice_on_costs_stops_with_an_incident_until_another_predicate_decides(call, empty):
    choice = task("A", when={"B": "/Net/n = 1", "C": call}, empty=empty)
    case = Driver(load(net("Net", "start > A > B, C, D > end", choice, locals={"n": "long=0"})))
    case.launch().complete(*[] if empty else ["A"])
    (incident,) = case.view().incidents
    assert (case.items(), case.view().state, incident.task) == ([], "running", "A")
    assert "no cost service" in case.refused(commands.RetryIncident(incident.serial)).message
    case.do(commands.UpdateCaseData("<Net><n>1</n></Net>"))
    case.do(commands.RetryIncident(incident.serial))
    assert (case.enabled(), case.view().incidents) == (["B"], [])


def test_a_case_that_waits_for_a_cost_can_be_cancelled_and_a_text_is_no_call():
    case = launched("start > A > B, C > end", task("A", when={"B": "cost() > 1"})).complete("A")
    case.do(commands.CancelCase())
    assert case.view().incidents == []
    choice = task("A", when={"B": "'cost()' != ''"})
    assert launched("start > A > B, C > end", choice).complete("A").enabled() == ["B"]


def test_starting_one_task_of_a_deferred_choice_withdraws_the_other():
    case = launched("start > A, B > end")
    assert len({item.choice_group for item in case.items()} - {""}) == 1
    case.start("A")
    assert [(e.item.task, e.item.status) for e in case.seen(events.ItemCancelled)] == [
        ("B", Status.WITHDRAWN)
    ]


def test_an_empty_task_beats_a_manual_one_and_can_end_the_case_in_its_launch():
    case = launched("start > A, B > end", task("B", empty=True))
    assert case.view().state is CaseState.COMPLETED
    assert not case.seen(events.ItemEnabled)


def test_a_busy_task_takes_its_second_token_only_when_it_has_ended():
    case = launched("start > A > B, C > pool > D > E > end").complete("A", "B", "C")
    case.start("D")
    assert case.enabled() == []
    assert case.complete("D").enabled() == ["D", "E"]


def test_cancelling_a_task_stops_only_its_started_work():
    flows = "start > A > B, C, D, K > Z > end"
    case = launched(flows, task("K", cancels="B C A>D")).complete("A")
    case.start("B")
    assert case.complete("K").enabled() == ["C", "Z"]
    assert len(case.items()) == 2


def test_no_item_stays_behind_on_any_branch_or_in_a_subnet_when_the_net_ends():
    root = net("Net", "start > A > B, C, D, S > end", task("S", subnet="Sub"))
    case = Driver(load(root, net("Sub", "start > Inner > end"))).launch().complete("A")
    case.start("C")
    case.complete("B")
    assert {e.item.task for e in case.seen(events.ItemCancelled)} == {"C", "D", "Inner"}
    assert case.index == {}
    assert isinstance(case.events[-1], events.CaseCompleted)


def test_a_deadlocked_case_is_announced_once_and_kept_until_it_is_cancelled():
    case = launched(
        "start > A, B > J > end", task("J", join="and"), locals={"n": "long=1"}
    ).complete("A")
    case.wait(1).do(commands.UpdateCaseData("<Net><n>2</n></Net>"))
    assert case.seen(events.CaseDeadlocked) == [events.CaseDeadlocked(("J",))]
    assert (case.view().state, case.value("n")) == (CaseState.DEADLOCKED, "2")
    case.do(commands.CancelCase())
    assert (case.view().state, case.value("n")) == (CaseState.CANCELLED, "2")


def test_recursion_goes_deeper_than_python_does():
    deeper = {"n": "<n>{/Net/n - 1}</n>"}
    root = net(
        "Net",
        "start > Test > Again, Bottom > end",
        task("Test", empty=True, when={"Again": "/Net/n > 0"}),
        task("Again", subnet="Net", starting=deeper),
        inputs={"n": "long"},
    )
    case = Driver(load(root)).launch(n=1100)
    assert case.item("Bottom").path.count(".") == 1100
    assert case.complete("Bottom").view().state is CaseState.COMPLETED
    assert list(case.parts) == [0]


def test_a_loop_that_never_waits_is_refused():
    spin = task("Spin", subnet="Sub", when={"Spin": "true()"})
    root = net("Net", "start > A > Spin > Spin, end", spin)
    inner = net("Sub", "start > Work, Pass > end", task("Pass", empty=True))
    case = Driver(load(root, inner)).launch()
    assert case.refused(commands.CompleteItem(":A", start=True)).cause is Cause.LIMIT


def test_a_recursion_that_never_waits_is_refused():
    test = task("Test", empty=True, when={"Again": "true()"})
    root = net("Net", "start > Test > Again, Work > end", test, task("Again", subnet="Net"))
    case = Driver(load(root))
    with pytest.raises(Refusal, match="never ends"):
        case.launch()
    assert case.case.serial == 0


def many(entries="abc", subnet="", **options):
    each = task("M", subnet=subnet, instances=instances("list", into="results", **options))
    variables = {"list": f"List={listed(*entries)}", "results": "List", "enough": "long=3"}
    root = net("Net", "start > M > Z > end", each, locals=variables)
    item = {"item": "string"}
    inner = net(
        "Sub", "start > W > end", task("W", reads="item", writes="item"), inputs=item, outputs=item
    )
    return Driver(load(root, *[inner] * bool(subnet), schema=list_type())).launch()


def finish(case, item, value):
    case.do(commands.CompleteItem(item, f"<d><item>{value}</item></d>", start=True))


def test_results_of_finished_instances_survive_a_restart_in_order_of_completion():
    case = many()
    case.start("M")
    assert [e.item.id for e in case.seen(events.ItemFired)] == [".2:M", ".3:M"]
    for item, value in (".3:M", "z"), (".1:M", "x"), (".2:M", "y"):
        finish(case, item, value)
    assert case.value("results") == "z,x,y"


def test_the_threshold_follows_the_data_and_cancels_the_rest():
    case = many("abcd", threshold="/Net/enough")
    case.start("M")
    finish(case, ".1:M", "x")
    case.do(commands.UpdateCaseData("<Net><enough>2</enough></Net>"))
    finish(case, ".4:M", "y")
    assert [e.item.id for e in case.seen(events.ItemCancelled)] == [".2:M", ".3:M"]
    assert case.value("results") == "x,y"


def test_a_check_out_with_too_many_instances_is_refused():
    assert "from 1 to 2" in many(maximum=2).refused(commands.StartItem(":M")).message
    refusal = many(range(10_001), maximum=20_000).refused(commands.StartItem(":M"))
    assert refusal.cause is Cause.LIMIT


def test_an_added_instance_must_fit_and_shows_its_data_at_check_out():
    case = many("1", dynamic=True, maximum=2, type="long")
    case.refused(commands.CheckAddInstance(":M"))
    case.start("M")
    for wrong in "<item>x</item>", "<other>2</other>", "2":
        assert case.refused(commands.AddInstance(".1:M", wrong)).cause is Cause.INVALID
    case.do(commands.CheckAddInstance(".1:M"))
    added = case.do(commands.AddInstance(".1:M", "<item>2</item>")).items[0]
    assert (added.id, added.status, added.data) == (".2:M", Status.FIRED, None)
    assert "maximum" in case.refused(commands.CheckAddInstance(":M")).message
    assert case.do(commands.StartItem(".2:M")).items[0].data == "<M><item>2</item></M>"


def test_a_long_step_lets_the_engine_pause():
    case, pauses = many(range(2000)), []
    case.context.pause = lambda: pauses.append(1)
    case.start("M")
    assert len(pauses) > 20


def test_a_static_task_takes_no_further_instance():
    case = many()
    case.start("M")
    assert case.refused(commands.AddInstance(".1:M", "<item>d</item>")).cause is Cause.CONFLICT


@pytest.mark.parametrize("name", [":M", ".1:M"])
def test_a_dynamic_composite_task_can_be_given_another_instance(name):
    case = many("a", subnet="Sub", dynamic=True)
    case.do(commands.AddInstance(name, "<item>b</item>"))
    assert [item.id for item in case.items()] == [".1:W", ".2:W"]
    assert case.complete("W", "W").value("results") == "a,b"


def test_cancelling_one_instance_lets_the_others_end_the_task():
    case = many("ab")
    case.start("M")
    finish(case, ".1:M", "x")
    case.do(commands.CancelItem(".2:M"))
    assert (case.enabled(), case.value("results")) == (["Z"], "x")


def test_cancelling_the_last_work_of_a_subnet_cancels_that_instance():
    case = many("ab", subnet="Sub")
    case.do(commands.CancelItem(".1:W"))
    assert case.complete("W").value("results") == "b"


class Script:
    def __init__(self, *answers):
        self.answers = list(answers)

    def answer(self, *question):
        return self.answers.pop(0)

    silent = join = split = instances = answer


def test_a_chooser_decides_splits_instances_and_order_whatever_the_data():
    root = net(
        "Net",
        "start > A > E, F, G > M > end",
        task("A", split="or", writes="n", when={"G": "true()"}),
        task("E", empty=True),
        task("F", empty=True),
        task("M", reads="n", instances=instances("list", into="list")),
        locals={"n": "long", "list": "List"},
    )
    script = Script(("c{A_E}", "c{A_F}"), 1, 0, ("c{F_M}",), (3, 2))
    case = Driver(load(root, schema=list_type()), chooser=script).launch().complete("A")
    assert [event.task for event in case.seen(events.TaskPassed)] == ["F", "E"]
    case.start("M")
    assert case.view().nets[0].tokens == {"c{E_M}": 1}
    assert case.complete("M", "M").view().state is CaseState.COMPLETED


@pytest.mark.parametrize(("split", "count"), [("and", 1), ("xor", 3), ("or", 7)])
def test_a_split_allows_exactly_its_options(split, count):
    def options(gate):
        spec = load(net("Net", "start > A > B, C, D > end", task("A", split=gate)))
        return spec.task("Net", "A"), sorted(split_options(spec.task("Net", "A")))

    splitting, own = options(split)
    assert len(own) == count
    allowed = [each for each in [(), *options("or")[1]] if split_allows(splitting, each)]
    assert set(map(frozenset, allowed)) == set(map(frozenset, own))
