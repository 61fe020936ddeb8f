"""What a graph allows, whatever the schedule: critical path, lower bound, degree of parallelism."""

from marina.analysis.planning.graphs import closure, set_bits, widest_antichain
from marina.analysis.planning.scheduling import best_width
from marina.analysis.planning.task_graph import Graph, PlannedTask

_SEARCH_EFFORT = 4_000


def critical_path(graph: Graph, cores: int) -> tuple[list[PlannedTask], float]:
    """The longest chain of dependences, when every task has as many cores as help it."""
    tails = graph.tails([job.time(best_width(job, cores) or 1) for job in graph.jobs])
    path = []
    options = [(index, 0.0) for index, earlier in enumerate(graph.after) if not earlier]
    while options:
        index, _ = max(options, key=lambda option: option[1] + tails[option[0]])
        path.append(graph.jobs[index])
        options = graph.before[index]
    return [job for job in path if job.task], max(tails, default=0.0)


def heaviest_work(graph: Graph) -> float:
    """The work of a heavy set of tasks without rivals in it, which cannot share any core time."""
    work = [
        job.work + extra if job.task else 0.0
        for job, extra in zip(graph.jobs, graph.rearranging, strict=True)
    ]
    # Tasks under one guard come together, so the heaviest such branch is tried first.
    branches: dict[int, float] = {}
    for rivals, own in zip(graph.rivals, work, strict=True):
        branches[rivals] = branches.get(rivals, 0.0) + own
    total, excluded = 0.0, 0
    for index in sorted(range(len(work)), key=lambda index: -branches[graph.rivals[index]]):
        if not excluded >> index & 1:
            total += work[index]
            excluded |= graph.rivals[index]
    return total


def parallelism(graph: Graph) -> int:
    """The most tasks that can run at once: none depends on another, and none is another's rival."""
    tasks = sum(1 << index for index, job in enumerate(graph.jobs) if job.task)
    direct = [sum(1 << index for index in earlier) for earlier in graph.after]
    # Putting rival branches one after the other is exact where splits and joins nest properly.
    in_turn = [bits | graph.rivals[i] & ((1 << i) - 1) for i, bits in enumerate(direct)]
    best = widest_antichain(closure(in_turn), tasks).bit_count()
    if not any(graph.rivals):
        return best
    ancestors, candidates = closure(direct), [tasks]
    for _ in range(_SEARCH_EFFORT // len(graph.jobs)):
        if not candidates:
            break
        allowed = candidates.pop()
        widest = widest_antichain(ancestors, allowed)
        if widest.bit_count() > best:
            torn = next((index for index in set_bits(widest) if graph.rivals[index] & widest), None)
            if torn is None:
                best = widest.bit_count()
            else:
                candidates += [allowed & ~(1 << torn), allowed & ~graph.rivals[torn]]
    return best
