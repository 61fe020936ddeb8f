"""The planner's speed on large nets, and its distance from the optimum on small ones."""

import random
import time
from collections.abc import Iterator
from statistics import mean

from marina.analysis.planning import Cost, plan
from marina.core.model import Specification
from testbed.models import load, net, task
from testbed.planning_problems import random_graph, shortest_makespan


def large_nets(size: int) -> Iterator[tuple[str, Specification, list[Cost]]]:
    problem = random_graph(random.Random(1), size, degree=3, multi_core=True)
    yield "random, multi-core", problem.spec, problem.rows()
    names = [f"T{number}" for number in range(size)]
    costs = list(problem.costs.values())
    side_by_side = f"start > Fork > {','.join(names)} > Join > end"
    join = task("Join", join="and")
    writers = [task(name, writes="x") for name in names]
    yield "sequence", load(f"start > {' > '.join(names)} > end"), costs
    yield "parallel", load(net("Net", side_by_side, join)), costs
    yield (
        "one variable",
        load(net("Net", side_by_side, join, *writers, locals={"x": "long"})),
        costs,
    )
    yield "one choice", load(net("Net", side_by_side, task("Fork", split="xor"))), costs
    choosers = [task(name, split="xor") for name in names]
    ways_out = "".join(f"; {name} > end" for name in names[:-1])
    chain = f"start > {' > '.join(names)} > end"
    yield "early exits", load(net("Net", chain + ways_out, *choosers)), costs
    ways_back = "".join(f"; {name} > {names[at // 2]}" for at, name in enumerate(names))
    yield "nested loops", load(net("Net", chain + ways_back, *choosers)), costs


def slowest_plan(size: int) -> str:
    spent = {}
    for name, spec, costs in large_nets(size):
        for cores in (8, 64):
            began = time.process_time()
            plan(spec, cores, costs)
            spent[f"{name}, {cores} cores"] = time.process_time() - began
    slowest = max(spent, key=spent.get)
    return f"{spent[slowest]:.2f} s ({slowest})"


def excess(graphs: int, size: int, multi_core: bool) -> str:
    chance, above = random.Random(2), []
    for _ in range(graphs):
        problem = random_graph(chance, size, multi_core=multi_core)
        cores = chance.randint(2, 4)
        made = plan(problem.spec, cores, problem.rows())
        above.append(made.makespan / shortest_makespan(problem, cores) - 1)
    return f"{mean(above):.1%} on average, {max(above):.1%} at worst"


def measure() -> dict[str, str]:
    return {
        "Planning 1,000 tasks, slowest of seven shapes": slowest_plan(1000),
        "Plans above the optimum, 50 graphs of one-core tasks": excess(50, 8, multi_core=False),
        "Plans above the optimum, 50 graphs of multi-core tasks": excess(50, 6, multi_core=True),
    }
