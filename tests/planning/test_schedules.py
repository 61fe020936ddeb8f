import random
from itertools import combinations
from statistics import mean

import msgspec
import pytest

from marina.analysis.planning import Plan, plan, priorities
from marina.core.reader import read_specifications
from testbed.corpus import YAWL, needs_shared
from testbed.planning_problems import random_blocks, random_graph, shortest_makespan
from tests.planning.feasibility import check_against, check_on_its_own_terms


@pytest.mark.parametrize("multi_core", [False, True])
def test_small_plans_are_feasible_and_within_five_percent_of_the_optimum(multi_core):
    chance, ratios = random.Random(1), []
    for _ in range(40):
        problem = random_graph(
            chance, chance.randint(4, 6 if multi_core else 7), multi_core=multi_core
        )
        cores = chance.randint(2, 3)
        made, optimum = plan(problem.spec, cores, problem.rows()), shortest_makespan(problem, cores)
        check_against(made, problem)
        assert made.lower_bound - 1e-6 <= optimum <= made.makespan + 1e-6
        ratios.append(made.makespan / optimum)
    assert mean(ratios) < 1.05


def most_at_once(problem):
    before = {name: set() for name in problem.costs}
    for _ in before:
        for earlier, later in problem.edges:
            before[later] |= before[earlier] | {earlier}
    groups = [()]
    for name in before:
        apart = {o for o in before if o in before[name] or name in before[o]}
        apart |= {other for other in before if (name, other) in problem.exclusive}
        groups += [(*group, name) for group in groups if apart.isdisjoint(group)]
    return max(map(len, groups))


def test_plans_with_choices_and_loops_are_feasible_and_know_their_parallelism():
    chance = random.Random(2)
    for _ in range(40):
        problem = random_blocks(chance, 3)
        made = plan(problem.spec, chance.randint(1, 5), problem.rows())
        check_against(made, problem)
        assert {s.id for s in made.schedule if s.alternative} == {a for a, _ in problem.exclusive}
        assert made.parallelism == most_at_once(problem)


def test_the_degree_of_parallelism_is_the_largest_set_of_independent_tasks():
    chance = random.Random(3)
    for _ in range(60):
        problem = random_graph(chance, 13, degree=2.5)
        assert plan(problem.spec, 13, problem.rows()).parallelism == most_at_once(problem)


def test_a_thousand_tasks_get_a_feasible_plan_near_the_lower_bound():
    problem = random_graph(random.Random(4), 1000, degree=3, multi_core=True)
    made = plan(problem.spec, 8, problem.rows())
    check_against(made, problem)
    assert made.makespan < 1.1 * made.lower_bound


def test_the_checker_sees_a_broken_dependence_and_a_shared_core():
    problem = random_graph(random.Random(5), 8)
    made = plan(problem.spec, 3, problem.rows())
    assert any(a.start < b.end and b.start < a.end for a, b in combinations(made.schedule, 2))
    replace = msgspec.structs.replace
    crowded = [replace(slot, cores=[1]) for slot in made.schedule]
    early = [replace(slot, start=0, cores=[n]) for n, slot in enumerate(made.schedule, 1)]
    for schedule in (crowded, early):
        with pytest.raises(AssertionError):
            check_against(replace(made, schedule=schedule, cores=8), problem)


@needs_shared
def test_every_valid_file_gets_a_plan_that_has_each_of_its_tasks():
    files = [file for file in (YAWL / "specs").glob("*/*") if file.parent.name != "refused"]
    assert len(files) > 100
    for file in files:
        spec = read_specifications(file.read_bytes())[0]
        made = plan(spec, 2)
        check_on_its_own_terms(made)
        atomic = {t.id for t in spec.root.tasks.values() if t.decomposition in spec.gateways}
        assert atomic <= {slot.task for slot in made.schedule}, file
        assert msgspec.json.decode(msgspec.json.encode(made), type=Plan) == made
        assert len(priorities(spec)) == sum(len(net.tasks) for net in spec.nets.values())
