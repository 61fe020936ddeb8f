"""The paper's graph: jobs with a cost function, and dependences with a re-arrangement cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from marina.analysis.planning.acyclic_net import Guard, rivals
from marina.core.graphs import postorder
from marina.core.model import Task


@dataclass(eq=False, slots=True)
class PlannedTask:
    """One run of a task or, without a task, a junction that takes no time and no core."""

    id: str = ""
    task: Task | None = None
    work: float = 0.0
    overhead: float = 0.0
    admin: float = 0.0
    serial: float = 0.0  # the re-arrangements inside a fused chain
    most_cores: int = 1
    guard: Guard = field(default_factory=dict)
    after: dict["PlannedTask", float] = field(default_factory=dict)
    before: dict["PlannedTask", float] = field(default_factory=dict)

    def time(self, cores: int) -> float:
        """The time that the task takes on this many cores: the paper's T(J, q)."""
        shared = self.overhead + self.admin * (cores - 1) if cores > 1 else 0.0
        return self.work / cores + shared + self.serial

    def precede(self, later: "PlannedTask", rearrangement: float = 0.0) -> None:
        self.before[later] = later.after[self] = max(rearrangement, self.before.get(later, 0.0))


class Graph:
    """Jobs numbered in topological order, with the tables that scheduling needs."""

    def __init__(self, jobs: Sequence[PlannedTask]) -> None:
        sources = [job for job in reversed(jobs) if not job.after]
        self.jobs = postorder(sources, lambda job: reversed(job.before))[::-1]
        place = {job: index for index, job in enumerate(self.jobs)}
        self.before = [[(place[j], cost) for j, cost in job.before.items()] for job in self.jobs]
        self.after = [[place[earlier] for earlier in job.after] for job in self.jobs]
        self.rearranging = [sum(job.before.values()) for job in self.jobs]
        self.rivals = rivals([job.guard for job in self.jobs])

    def tails(self, times: Sequence[float]) -> list[float]:
        """For each job, the least time from its start to the end of everything after it."""
        tails = [0.0] * len(times)
        for index in reversed(range(len(times))):
            rest = self.rearranging[index]
            for later, cost in self.before[index]:
                rest = max(rest, cost + tails[later])
            tails[index] = times[index] + rest
        return tails


def drop_junctions(jobs: Sequence[PlannedTask]) -> list[PlannedTask]:
    """Replaces junctions with direct links, unless that would multiply the dependences."""
    kept = []
    for job in jobs:
        ins, outs = len(job.after), len(job.before)
        if job.task or ins * outs > 4 * (ins + outs) or any(job.before.values()):
            kept.append(job)
            continue
        for later in job.before:
            del later.after[job]
        for earlier in job.after:
            del earlier.before[job]
            for later in job.before:
                earlier.precede(later)
    return kept


def fuse(graph: Graph) -> dict[PlannedTask, list[PlannedTask]]:
    """The normalised graph: one job for each linear chain of jobs that can use the same cores."""
    chains: dict[PlannedTask, list[PlannedTask]] = {}
    fused: dict[PlannedTask, PlannedTask] = {}
    for job in graph.jobs:
        previous = next(iter(job.after)) if len(job.after) == 1 else None
        if previous and len(previous.before) == 1 and _alike(previous, job):
            whole = fused[previous]
            whole.serial += job.after[previous]
        else:
            whole = PlannedTask(job.id, job.task, most_cores=job.most_cores, guard=job.guard)
            for earlier, cost in job.after.items():
                fused[earlier].precede(whole, cost)
        whole.work += job.work
        whole.overhead += job.overhead
        whole.admin += job.admin
        fused[job] = whole
        chains.setdefault(whole, []).append(job)
    return chains


def _alike(first: PlannedTask, second: PlannedTask) -> bool:
    both_tasks = first.task is not None and second.task is not None
    return both_tasks and first.most_cores == second.most_cores and first.guard == second.guard
