import pytest
from lxml import etree

from marina.analysis.planning import Cost, gantt, plan, priorities
from marina.core.refusals import Refusal
from testbed.models import instances, list_type, load, net, task
from tests.planning.feasibility import check_on_its_own_terms


def parallel(*tasks, **variables):
    flows = "start > Fork > A, B > Join > end"
    ends = task("Fork", empty=True), task("Join", join="and", empty=True)
    return load(net("Net", flows, *ends, *tasks, locals=variables))


def times(made):
    check_on_its_own_terms(made)
    return {slot.id: (slot.start, slot.end) for slot in made.schedule}


def test_tasks_cost_one_unless_told_and_the_plan_says_so():
    made = plan(parallel(), 2, [Cost("A", 3)])
    assert times(made) == {"A": (0, 3), "B": (0, 1)}
    assert (made.critical_path, made.lower_bound, made.parallelism) == (["A"], 3, 2)
    assert made.notes == ["No cost was given, so 1 is assumed: B."]


def test_branches_of_a_choice_are_not_added_up():
    spec = load(net("Net", "start > A > B, C > D > end", task("A", split="xor")))
    made = plan(spec, 1, [Cost("B", 2), Cost("C", 5)])
    assert times(made) == {"A": (0, 1), "B": (1, 3), "C": (1, 6), "D": (6, 7)}
    assert (made.lower_bound, made.parallelism) == (7, 1)


def test_a_loop_is_counted_once_before_what_follows_it():
    made = plan(load("start > A > c > Body > c; c > Exit > end"), 2)
    assert times(made) == {"A": (0, 1), "Body": (1, 2), "Exit": (2, 3)}
    assert "Loops are counted once: Body." in made.notes


def test_tasks_that_take_turns_at_a_mutex_are_not_alternatives():
    flows = "start > Fork > A, B, mutex; mutex > A, B, Join; A, B > mutex, Join; Join > end"
    made = plan(load(net("Net", flows, *(task(n, join="and") for n in ("A", "B", "Join")))), 1)
    assert made.makespan == 4


def test_parallel_writers_of_a_variable_are_ordered_and_warned_of():
    made = plan(parallel(task("A", writes="x"), task("B", writes="x"), x="string"), 2)
    assert (made.makespan, made.parallelism) == (2, 1)
    assert len(made.warnings) == 1 and "A and B" in made.warnings[0] and " x " in made.warnings[0]


def test_a_reader_follows_a_parallel_writer_but_not_another_reader():
    made = plan(parallel(task("A", reads="x"), task("B", writes="x"), x="string"), 2)
    assert (times(made), made.warnings) == ({"B": (0, 1), "A": (1, 2)}, [])
    assert plan(parallel(task("A", reads="x"), task("B", reads="x"), x="string"), 2).makespan == 1


def test_writers_in_sequence_or_on_exclusive_branches_get_no_warning():
    writers = [task(name, writes="x") for name in "ABC"]
    spec = load(net("Net", "start > A, B > C > end", *writers, locals={"x": "string"}))
    assert (plan(spec, 2).makespan, plan(spec, 2).warnings) == (2, [])


def test_a_task_takes_more_cores_only_while_they_help():
    made = plan(load("start > A > end"), 16, [Cost("A", 18, cores=16, overhead=1, admin=2)])
    assert (made.schedule[0].cores, made.makespan) == ([1, 2, 3], 18 / 3 + 1 + 2 * 2)


def test_a_chain_stays_on_one_core_and_pays_for_rearranging():
    made = plan(load("start > A > B > C > end"), 4, [Cost("A", 2, to="B")])
    assert times(made) == {"A": (0, 1), "B": (3, 4), "C": (4, 5)}
    assert made.chains == [["A", "B", "C"]]


def test_subnets_and_instances_are_planned_task_by_task():
    many = task("Each", subnet="Sub", instances=instances("all"))
    root = net("Net", "start > Each > end", many, locals={"all": "List"})
    sub = net("Sub", "start > A > B > end", inputs={"item": "string"})
    spec = load(root, sub, schema=list_type())
    made = plan(spec, 3, [Cost("Each", instances=3)])
    assert set(times(made)) == {f"Each#{n}/{name}" for n in (1, 2, 3) for name in "AB"}
    assert (made.makespan, made.parallelism) == (2, 3)
    assert times(plan(spec, 3, [Cost("Each", 9)])) == {"Each": (0, 9)}


def test_recursion_is_cut_and_nets_that_multiply_stay_small():
    again = net("Net", "start > A > Again > end", task("Again", subnet="Net"))
    assert "Recursive calls are counted as one task: Again." in plan(load(again), 2).notes
    nets = [
        net(f"N{n}", "start > A > B > end", *(task(name, subnet=f"N{n + 1}") for name in "AB"))
        for n in range(30)
    ]
    made = plan(load(*nets, net("N30", "start > Leaf > end")), 2)
    assert made.makespan == 2**30 and len(made.schedule) < 10_000


def test_a_net_of_empty_tasks_has_an_empty_plan_and_chart():
    made = plan(load(net("Net", "start > A > end", task("A", empty=True))), 2)
    assert (made.schedule, made.makespan, made.parallelism) == ([], 0, 0)
    etree.fromstring(gantt(made))


@pytest.mark.parametrize("cores", [0, -1, 10**9])
def test_an_impossible_number_of_cores_is_refused(cores):
    with pytest.raises(Refusal, match="cores"):
        plan(parallel(), cores)


def test_the_chart_keeps_names_as_text_and_has_no_style_or_script():
    made = plan(parallel(task("A", name='<script>"&')), 2)
    chart = etree.fromstring(gantt(made))
    assert '<script>"&' in chart.itertext()
    assert {etree.QName(e).localname for e in chart.iter()} == {"svg", "g", "rect", "text", "title"}
    assert not chart.xpath("//@style")


def test_priority_is_the_longest_way_to_the_end_of_the_case():
    flows = "start > Fork > Short, Call > Join > end"
    root = net("Net", flows, task("Call", subnet="Sub"), task("Join", join="and"))
    ranks = priorities(load(root, net("Sub", "start > A > B > end")))
    expected = {"Fork": 4, "Call": 3, "Short": 2, "Join": 1, "A": 3, "B": 2}
    assert {name: rank for (_, name), rank in ranks.items()} == expected
