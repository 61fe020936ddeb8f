"""Random planning problems whose dependences and choices are known without the planner."""

from dataclasses import dataclass, field
from itertools import combinations, count, product

from marina.analysis.planning import Cost
from testbed.models import load, net, task


@dataclass
class Problem:
    spec: object
    costs: dict
    edges: dict  # (earlier, later) -> re-arrangement cost
    exclusive: set = field(default_factory=set)  # pairs, both ways round

    def rows(self):
        moves = [Cost(a, cost, to=b) for (a, b), cost in self.edges.items() if cost]
        return [*self.costs.values(), *moves]

    def time(self, name, cores):
        cost = self.costs[name]
        return cost.cost / cores + (cost.overhead + cost.admin * (cores - 1) if cores > 1 else 0)

    def rearranging(self, name):
        return sum(cost for (earlier, _), cost in self.edges.items() if earlier == name)


def random_costs(chance, names, multi_core):
    return {
        name: Cost(
            name,
            chance.randint(1, 20),
            cores=chance.choice([1, 2, 4]) if multi_core else 1,
            overhead=chance.choice([0, 0.5, 2]),
            admin=chance.choice([0, 0.25]),
        )
        for name in names
    }


def random_graph(chance, size, *, degree=1.5, multi_core=False):
    """Any acyclic graph, with AND-splits and AND-joins."""
    names = [f"T{number}" for number in range(size)]
    edges = {
        (chance.choice(names[max(0, at - 50) : at]), names[at]): 0
        for at in chance.choices(range(1, size), k=int(size * degree * chance.uniform(0.3, 1)))
    }
    if multi_core:
        edges = {edge: chance.choice([0, 0, 1, 3]) for edge in edges}
    sources = sorted(set(names) - {later for _, later in edges})
    sinks = sorted(set(names) - {earlier for earlier, _ in edges})
    flows = [f"start > Fork > {','.join(sources)}", f"{','.join(sinks)} > Join > end"]
    flows += [f"{earlier} > {later}" for earlier, later in edges]
    tasks = [task(name, join="and") for name in names]
    ends = task("Fork", empty=True), task("Join", join="and", empty=True)
    spec = load(net("Net", ";".join(flows), *tasks, *ends))
    return Problem(spec, random_costs(chance, names, multi_core), edges)


def random_blocks(chance, depth):
    """Sequences, parallel branches, exclusive and deferred choices and loops, nested."""
    numbers, flows, described, edges, exclusive = count(), [], [], {}, set()

    def routing(**options):
        described.append(task(f"R{next(numbers)}", empty=True, **options))
        return described[-1].id

    def block(depth):
        """Its first and last element, and its tasks."""
        kind = chance.choice(["task", "sequence", "and", "and", "or", "xor", "deferred", "loop"])
        if depth == 0 or kind == "task":
            name = f"T{next(numbers)}"
            return name, name, [name]
        parts = [block(depth - 1) for _ in range(chance.randint(2, 3))]
        names = [name for part in parts for name in part[2]]
        first = routing(split=kind if kind in ("or", "xor") else "and")
        last = routing(join=kind if kind in ("and", "or") else "xor")
        across = [pair for a, b in combinations(parts, 2) for pair in product(a[2], b[2])]
        if kind in ("sequence", "loop"):
            edges.update(dict.fromkeys(across, 0))
            head = routing(split="xor") if kind == "loop" else routing()
            inner = [end for part in parts for end in part[:2]]
            flows.append(f"{first} > {head}")
            chain = [head, *inner, head if kind == "loop" else last]
            flows.extend(f"{a} > {b}" for a, b in zip(chain[::2], chain[1::2], strict=True))
            flows.extend([f"{head} > {last}"] if kind == "loop" else [])
        else:
            if kind in ("xor", "deferred"):
                exclusive.update(across, (pair[::-1] for pair in across))
            fork = f"c{next(numbers)}" if kind == "deferred" else first
            flows.extend([f"{first} > {fork}"] if kind == "deferred" else [])
            flows.extend(f"{fork} > {part[0]}; {part[1]} > {last}" for part in parts)
        return first, last, names

    first, last, names = block(depth)
    spec = load(net("Net", ";".join([f"start > {first}; {last} > end", *flows]), *described))
    return Problem(spec, random_costs(chance, names, True), edges, exclusive)


def shortest_makespan(problem, cores):
    """By trying every order of starting the tasks, with every number of cores for each."""
    best = float("inf")

    def extend(ends, free, latest_start):
        nonlocal best
        if free[-1] >= best:
            return
        if len(ends) == len(problem.costs):
            best = free[-1]
        for name in problem.costs.keys() - ends.keys():
            needs = [(a, cost) for (a, b), cost in problem.edges.items() if b == name]
            if all(a in ends for a, _ in needs):
                ready = max([latest_start, *(ends[a] + cost for a, cost in needs)])
                for width in range(1, min(cores, problem.costs[name].cores) + 1):
                    start = max(ready, free[width - 1])
                    end = start + problem.time(name, width)
                    held = [end + problem.rearranging(name)] * width
                    extend(ends | {name: end}, sorted(free[width:] + held), start)

    extend({}, [0.0] * cores, 0.0)
    return best
