"""Finds a short feasible schedule: list scheduling, critical path first, then a seeded search.

Rivals, which never run in the same case, may hold the same core at the same time.
"""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush

from marina.analysis.planning.graphs import set_bits
from marina.analysis.planning.task_graph import Graph, PlannedTask

# The search is bounded by steps and not by time, so that equal input gives an equal plan.
_EFFORT = 150_000
_MOST_TRIES = 300
ROUNDING = 1e-9


@dataclass(slots=True)
class Schedule:
    starts: list[float]
    cores: list[list[int]]
    makespan: float


def best_width(job: PlannedTask, cores: int) -> int:
    """The number of cores on which the job is quickest. A junction takes none."""
    return min(range(1, min(job.most_cores, cores) + 1), key=job.time) if job.task else 0


def find_schedule(graph: Graph, cores: int, good_enough: float) -> Schedule:
    widest = [best_width(job, cores) for job in graph.jobs]
    scheduler = _ListScheduler(graph, max(1, min(cores, sum(widest))))
    first_tries = []
    for widths in _first_widths(graph, widest, cores):
        urgency = graph.tails(_times(graph, widths))
        first_tries.append((scheduler.run(widths, urgency), widths, urgency))
    best, widths, urgency = min(first_tries, key=lambda entry: entry[0].makespan)
    chance = random.Random(0)
    flexible = [index for index, width in enumerate(widest) if width > 1]
    for _ in range(_MOST_TRIES):
        if scheduler.effort > _EFFORT or best.makespan <= good_enough * (1 + ROUNDING):
            break
        new_widths = list(widths)
        for index in chance.sample(flexible, min(len(flexible), chance.randrange(3))):
            new_widths[index] = chance.randint(1, widest[index])
        times = _times(graph, new_widths)
        noise = chance.choice((0.2, 1, 3)) * max(times)
        base = urgency if chance.random() < 0.5 else graph.tails(times)
        new_urgency = [value + noise * chance.random() for value in base]
        schedule = scheduler.run(new_widths, new_urgency)
        if schedule.makespan < best.makespan * (1 - ROUNDING):
            best = schedule
        if schedule.makespan <= best.makespan:
            widths, urgency = new_widths, new_urgency
    return best


def _times(graph: Graph, widths: list[int]) -> list[float]:
    return [job.time(width or 1) for job, width in zip(graph.jobs, widths, strict=True)]


def _first_widths(graph: Graph, widest: list[int], cores: int) -> Iterator[list[int]]:
    """The first core counts to try: one each, as many as help, and a share by depth."""
    yield [min(width, 1) for width in widest]
    if max(widest, default=0) <= 1:
        return
    yield widest
    depths: list[int] = []
    work: dict[int, float] = defaultdict(lambda: ROUNDING)
    for job, earlier in zip(graph.jobs, graph.after, strict=True):
        depths.append(1 + max((depths[index] for index in earlier), default=0))
        work[depths[-1]] += job.work
    yield [
        min(width, max(1, int(cores * job.work / work[depth] + 0.01)))
        for job, width, depth in zip(graph.jobs, widest, depths, strict=True)
    ]


class _ListScheduler:
    def __init__(self, graph: Graph, cores: int) -> None:
        self.effort = 0
        self._graph = graph
        self._cores = range(cores)
        self._free: list[float] = []
        self._holders: list[int] = []  # for each core, a set of jobs
        self._released = [0.0] * len(graph.jobs)
        self._alike: dict[int, int] = defaultdict(int)  # the jobs that have the same rivals
        for index, rivals in enumerate(graph.rivals):
            self._alike[rivals] |= 1 << index

    def run(self, widths: list[int], urgency: list[float]) -> Schedule:
        """Whenever a core falls free, starts the most urgent job that is ready."""
        graph, count = self._graph, len(widths)
        self._free = [0.0 for _ in self._cores]
        self._holders = [0 for _ in self._cores]
        schedule = Schedule([0.0] * count, [[] for _ in widths], 0.0)
        starts, missing = schedule.starts, [len(earlier) for earlier in graph.after]
        coming = [(0.0, index) for index in range(count) if not missing[index]]
        ready: list[tuple[bool, float, int]] = []
        while coming or ready:
            now = min(self._free) if ready else max(min(self._free), coming[0][0])
            while coming and coming[0][0] <= now:
                _, index = heappop(coming)
                heappush(ready, (widths[index] > 0, -urgency[index], index))
            index = heappop(ready)[2]
            time = graph.jobs[index].time(widths[index] or 1)
            if widths[index]:
                self._place(index, widths[index], time + graph.rearranging[index], schedule)
            end = starts[index] + time
            schedule.makespan = max(schedule.makespan, end + graph.rearranging[index])
            for later, cost in graph.before[index]:
                starts[later] = max(starts[later], end + cost)
                missing[later] -= 1
                if not missing[later]:
                    heappush(coming, (starts[later], later))
            self.effort += 8 + len(graph.before[index]) + len(self._cores) // 4
        return schedule

    def _place(self, index: int, width: int, length: float, schedule: Schedule) -> None:
        rivals = self._graph.rivals[index]
        open_from = [self._beside(core, rivals) for core in self._cores] if rivals else self._free
        start = max(schedule.starts[index], sorted(open_from)[width - 1])
        # The cores that were busy longest: a predecessor's own, or those that a rival holds.
        usable = [core for core in self._cores if open_from[core] <= start]
        chosen = sorted(usable, key=self._free.__getitem__, reverse=True)[:width]
        schedule.starts[index], schedule.cores[index] = start, sorted(chosen)
        # Earlier holders no longer matter if all that must wait for them must wait for this job.
        hidden = self._alike[rivals] if rivals else -1
        for core in chosen:
            self._free[core] = max(self._free[core], start + length)
            self._holders[core] = self._holders[core] & ~hidden | 1 << index
        self._released[index] = start + length

    def _beside(self, core: int, rivals: int) -> float:
        """From when the core is held only by these rivals."""
        others = self._holders[core] & ~rivals
        if others == self._holders[core]:
            return self._free[core]
        self.effort += others.bit_count()
        return max((self._released[holder] for holder in set_bits(others)), default=0.0)
