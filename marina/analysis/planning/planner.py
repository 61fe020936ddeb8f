"""Puts a plan together, and ranks tasks for the engine."""

import math
from collections.abc import Iterable
from itertools import pairwise

from marina.analysis.planning.acyclic_net import Node, outline
from marina.analysis.planning.costs import Cost, assign
from marina.analysis.planning.expansion import Expansion, called_nets
from marina.analysis.planning.measures import critical_path, heaviest_work, parallelism
from marina.analysis.planning.plans import Plan, Slot
from marina.analysis.planning.scheduling import ROUNDING, find_schedule
from marina.analysis.planning.task_graph import Graph, PlannedTask, fuse
from marina.core.caching import cached
from marina.core.model import Net, Specification
from marina.core.refusals import Cause, Refusal

MOST_CORES = 1024

_CHOICES = "Branches of an exclusive choice share cores, and the plan allows for the longest."

Placement = dict[PlannedTask, tuple[float, list[int]]]


def plan(spec: Specification, cores: int, costs: Iterable[Cost] | None = None) -> Plan:
    """Plans one case. A tenant controls how long this takes, so a server runs it in the sandbox."""
    if not 1 <= cores <= MOST_CORES:
        raise Refusal(Cause.INVALID, f"A plan needs 1 to {MOST_CORES} cores, not {cores}.")
    expansion = Expansion(spec, assign(spec, costs or ()))
    graph = Graph(expansion.jobs)
    for number, junction in enumerate((job for job in graph.jobs if not job.task), 1):
        junction.id = f"(junction {number})"
    path, length = critical_path(graph, cores)
    lower_bound = max(length, heaviest_work(graph) / cores)
    chains = fuse(graph)
    placement = _place(graph, chains, cores, lower_bound)
    slots = {job: _slot(job, *placement[job], graph.rivals[i]) for i, job in enumerate(graph.jobs)}
    makespan = max((slot.released for slot in slots.values()), default=0.0)
    return Plan(
        specification=spec.name or spec.uri,
        cores=cores,
        makespan=makespan,
        lower_bound=makespan if math.isclose(makespan, lower_bound) else lower_bound,
        parallelism=parallelism(graph),
        critical_path=[job.id for job in path],
        critical_length=length,
        schedule=sorted(slots.values(), key=lambda slot: slot.start),
        chains=[
            [job.id for job in chain]
            for chain in chains.values()
            if len(chain) > 1 and all(_abut(slots[a], slots[b]) for a, b in pairwise(chain))
        ],
        warnings=expansion.warnings,
        notes=expansion.notes + ([_CHOICES] if any(graph.rivals) else []),
    )


def _place(
    graph: Graph, chains: dict[PlannedTask, list[PlannedTask]], cores: int, bound: float
) -> Placement:
    """Schedules the graph. Fused chains stay whole, unless cutting them makes the plan shorter."""
    normal = Graph(list(chains))
    whole = find_schedule(normal, cores, bound)
    if len(chains) < len(graph.jobs) and whole.makespan > bound * (1 + ROUNDING):
        cut = find_schedule(graph, cores, bound)
        if cut.makespan < whole.makespan * (1 - ROUNDING):
            return dict(zip(graph.jobs, zip(cut.starts, cut.cores, strict=True), strict=True))
    placement: Placement = {}
    for fused, start, held in zip(normal.jobs, whole.starts, whole.cores, strict=True):
        for job in chains[fused]:
            placement[job] = start, held
            start = start + job.time(len(held) or 1) + sum(job.before.values())
    return placement


def _slot(job: PlannedTask, start: float, cores: list[int], rivals: int) -> Slot:
    task, end = job.task, start + job.time(len(cores) or 1)
    return Slot(
        id=job.id,
        net=task.net if task else "",
        task=task.id if task else "",
        name=task.name or task.id if task else "",
        start=start,
        end=end,
        released=end + sum(job.before.values()),
        cores=[core + 1 for core in cores],
        after={earlier.id: cost for earlier, cost in job.after.items()},
        alternative=bool(rivals),
    )


def _abut(first: Slot, second: Slot) -> bool:
    return first.cores == second.cores and second.start <= first.released * (1 + ROUNDING)


@cached
def priorities(spec: Specification) -> dict[tuple[str, str], float]:
    """By net and task: how many tasks lie on the longest way from it to the end. Highest first."""
    nets = called_nets(spec)
    lengths: dict[str, float] = {}
    tails: dict[str, dict[str, float]] = {}
    for net in nets:
        tails[net.id] = _tails(net, lengths)
        lengths[net.id] = max(tails[net.id].values(), default=0.0)
    ranks = {(net.id, task): 0.0 for net in spec.nets.values() for task in net.tasks}
    beyond: dict[str, float] = {}  # what is left to do when a subnet ends
    for net in reversed(nets):
        rest = beyond.get(net.id, 0.0)
        for task, tail in tails[net.id].items():
            ranks[net.id, task] = tail + rest
            if (callee := net.tasks[task].decomposition) in lengths:
                beyond[callee] = max(beyond.get(callee, 0.0), tail + rest - lengths[callee])
    return ranks


def _tails(net: Net, lengths: dict[str, float]) -> dict[str, float]:
    tails: dict[Node, float] = {}
    for node in reversed(outline(net).nodes):
        tails[node] = max((tails[later] for later in node.successors), default=0.0)
        if node.task and node.task.decomposition:
            tails[node] += lengths.get(node.task.decomposition, 1.0)
    return {node.task.id: tail for node, tail in tails.items() if node.task}
