"""The planner's speed on large nets, and its distance from the optimum on small ones.

Run from the root of the checkout: python -m benchmarks.planner [--tasks 1000] [--graphs 200]
"""

import argparse
import random
import time
from collections.abc import Iterator
from statistics import mean

from tests.models import load, net, task
from tests.planning.problems import random_graph, shortest_makespan
from workflow.model import Specification
from workflow.planning import Cost, plan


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


def measure_speed(size: int) -> None:
    print(f"{size:,} tasks         cores  CPU seconds  makespan / lower bound")
    for name, spec, costs in large_nets(size):
        for cores in (8, 64):
            began = time.process_time()
            made = plan(spec, cores, costs)
            spent = time.process_time() - began
            print(f"{name:<20}{cores:>5}{spent:>13.2f}{made.makespan / made.lower_bound:>24.3f}")


def measure_quality(graphs: int) -> None:
    chance = random.Random(2)
    for name, multi_core, size in (("one-core tasks", False, 8), ("multi-core tasks", True, 6)):
        excess = []
        for _ in range(graphs):
            problem = random_graph(chance, size, multi_core=multi_core)
            cores = chance.randint(2, 4)
            made = plan(problem.spec, cores, problem.rows())
            excess.append(made.makespan / shortest_makespan(problem, cores) - 1)
        print(f"{size} {name}: above the optimum by {mean(excess):.2%}, at worst {max(excess):.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--graphs", type=int, default=200)
    options = parser.parse_args()
    measure_speed(options.tasks)
    measure_quality(options.graphs)
