"""Reads a multiple-instance task as a loop, and says how each stage of its body can run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from marina.core.automation.branches import Branches, branches_of
from marina.core.automation.codelets import LONGEST_SECONDS, Settings
from marina.core.caching import cached
from marina.core.model import Decomposition, Gate, Net, Specification, Task
from marina.core.refusals import Cause, Refusal

_QUEUE = 16
_WORTHWHILE = 0.9  # DOACROSS takes more cores, so it has to be this much quicker


class Mode(StrEnum):
    DOALL = "DOALL"
    DOACROSS = "DOACROSS"
    DOPIPE = "DOPIPE"
    SEQUENTIAL = "SEQUENTIAL"


@dataclass(slots=True)
class Loop:
    carried: dict[str, str]  # variable -> the one whose value it gets from the previous iteration
    costs: dict[str, float]  # as declared, by stage, in the body's order
    forced_mode: Mode | None = None
    queue: int = _QUEUE
    needs: dict[str, list[str]] = field(default_factory=dict)  # stage -> carried ones that it reads
    writers: dict[str, set[str]] = field(default_factory=dict)  # carried one -> of its source
    dependent: list[str] = field(default_factory=list)  # the stages that are not DOALL


@cached
def loop_of(spec: Specification, task: Task) -> Loop:
    body = spec.decomposition(task.decomposition)
    if body is None or task.instances is None:
        raise Refusal(Cause.INVALID, f"{task.id} is not a multiple-instance task with a body.")
    return _read_loop(spec, task, body)


def automated_loops(spec: Specification) -> list[Task]:
    return [
        task
        for net in spec.nets.values()
        for task in net.tasks.values()
        if task.instances and branches_of(spec, net.id).gateways_of(task.id)
    ]


def classify(
    spec: Specification,
    task: Task,
    cores: int = 8,
    iterations: int = 100,
    costs: Mapping[str, float] | None = None,
) -> dict[str, Mode]:
    """The mode of each stage. `costs` are in seconds, and replace those that the model declares."""
    loop = loop_of(spec, task)
    mode = choose(loop, cores, iterations, costs or {})
    return {
        stage: mode if mode is Mode.SEQUENTIAL or stage in loop.dependent else Mode.DOALL
        for stage in loop.costs
    }


def choose(loop: Loop, cores: int, iterations: int, measured: Mapping[str, float]) -> Mode:
    """Chooses the mode in which a loop's dependent stages run."""
    if loop.forced_mode:
        return loop.forced_mode
    costs = {stage: measured.get(stage, cost) for stage, cost in loop.costs.items()}
    cycles = _recurrences(loop)
    if len(loop.dependent) < 2 or any(set(loop.dependent) <= set(cycle) for cycle in cycles):
        return Mode.DOACROSS  # there is nothing to pass down a pipe
    total = sum(costs.values())
    recurrence = max((sum(costs[stage] for stage in cycle) for cycle in cycles), default=0.0)
    slowest = max(recurrence, *(costs[stage] for stage in loop.dependent))
    across, piped = (
        max(total + (iterations - 1) * beat, iterations * total / cores)
        for beat in (recurrence, slowest)
    )
    return Mode.DOACROSS if across < _WORTHWHILE * piped else Mode.DOPIPE


def _recurrences(loop: Loop) -> list[list[str]]:
    """The stretches of the body that no two iterations can be in at once."""
    stages = list(loop.costs)
    return [
        stages[stages.index(reader) : max(map(stages.index, loop.writers[name]), default=-1) + 1]
        for reader, names in loop.needs.items()
        for name in names
    ]


def _read_loop(spec: Specification, task: Task, body: Decomposition) -> Loop:
    # On a manual task, these names may mean something else.
    automatic = bool(branches_of(spec, task.net).gateways_of(task.id))
    settings = Settings(body if automatic else Decomposition(id=body.id))
    forced_mode = settings.choice("loop", (Mode.SEQUENTIAL, Mode.DOACROSS, Mode.DOPIPE), "")
    queue = settings.count("queue", _QUEUE, 1, 10_000)
    loop = Loop(_carried(body), {}, Mode(forced_mode) if forced_mode else None, queue)
    if isinstance(body, Net):
        _read_stages(loop, branches_of(spec, body.id))
    else:
        loop.costs = {task.id: _cost(body) if automatic else 1}
        loop.dependent = [task.id] if loop.carried else []
    return loop


def _carried(body: Decomposition) -> dict[str, str]:
    is_net = isinstance(body, Net)
    variables = body.variables if isinstance(body, Net) else body.inputs
    carried = {}
    for name, variable in variables.items():
        if source := variable.attributes.get("previous", "").strip():
            if source not in (variables if is_net else body.outputs):
                kind = "a variable" if is_net else "an output"
                message = f'{name} has previous="{source}", which is not {kind} of {body.id}.'
                raise Refusal(Cause.INVALID, message)
            carried[name] = source
    return carried


def _cost(called: Decomposition) -> float:
    return Settings(called).number("cost", 1, 0, LONGEST_SECONDS)


def _read_stages(loop: Loop, body: Branches) -> None:
    for stage in body.rank:
        if called := body.spec.decomposition(body.net.tasks[stage].decomposition):
            loop.costs[stage] = _cost(called) if body.gateways else 1
    if not loop.carried:
        return
    for name, source in loop.carried.items():
        loop.writers[name] = {stage for stage in loop.costs if source in body.writes[stage]}
    tainted = set(loop.carried)
    for stage in body.rank:
        read = body.reads_at_start[stage] | body.reads_at_end[stage]
        if needed := sorted(read & loop.carried.keys()):
            loop.needs[stage] = needed
        if read & tainted and stage in loop.costs:
            loop.dependent.append(stage)
            tainted |= body.writes[stage]
    if not _can_overlap(loop, body):
        loop.forced_mode = Mode.SEQUENTIAL


def _can_overlap(loop: Loop, body: Branches) -> bool:
    """Whether holding back the start of stages is enough to keep the sequential result."""
    net, written = body.net, set().union(*body.writes.values())
    return (
        bool(body.gateways)
        and all(net.tasks[stage].decomposition in body.spec.gateways for stage in loop.needs)
        and all(len(condition.consumers) < 2 for condition in net.conditions.values())
        and not any(task.timer or task.cancels_tasks for task in net.tasks.values())
        and loop.carried.keys().isdisjoint(written | set(loop.carried.values()))
        and not _has_race(loop, body)
    )


def _has_race(loop: Loop, body: Branches) -> bool:
    """Whether a stage that starts late could see what a parallel branch has written meanwhile."""
    rank, tasks = body.rank, body.net.tasks.values()
    if not any(task.split is not Gate.XOR and len(task.flows) > 1 for task in tasks):
        return False
    if any(rank[to] <= rank[task] for task in rank for to in body.following[task]):
        return True
    held = loop.dependent
    late = {after for stage in held for after in body.reach(stage)}
    return any(
        body.writes[other] & body.reads_at_start[stage]
        for stage in late
        for other in rank
        if other not in body.reach(stage) and stage not in body.reach(other)
    )
