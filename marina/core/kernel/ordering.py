"""Orders the results of a task's instances and of parallel automated branches.

Every wait is for an earlier instance or a task of lower rank, so the waits cannot form a cycle.
"""

from collections.abc import Collection

from marina.core.automation.branches import branches_of
from marina.core.automation.loops import Loop, Mode, choose, loop_of
from marina.core.documents import inner_xml, parse
from marina.core.items import FINISHED
from marina.core.kernel import values
from marina.core.kernel.case import Firing, NetInstance, Result, Work, above
from marina.core.kernel.step import Step
from marina.core.kernel.tables import Slot
from marina.core.model import Gateway, Task, Values

Instance = Work | NetInstance


def runs_codelets(step: Step, gateways: list[Gateway]) -> bool:
    automation = step.context.automation
    return bool(automation and gateways and all(map(automation.runs, gateways)))


def path_of(instance: Instance) -> str:
    return instance.path if isinstance(instance, NetInstance) else instance.item.path


def unfinished(firing: Firing) -> list[Instance]:
    members = (firing.members[serial] for serial in sorted(firing.members))
    return [one for one in members if not isinstance(one, Result) and not _has_finished(one)]


def _has_finished(instance: Instance | None) -> bool:
    return instance is None or (isinstance(instance, Work) and instance.item.status in FINISHED)


def sibling_instance(step: Step, task: Task, path: str, distance: int) -> Instance | None:
    """The instance `distance` positions after the one at `path`, or before it if negative."""
    case, (parent, _, child) = step.case, path.rpartition(".")
    firing = case.runs[parent].busy.get(task.id) if parent in case.runs else None
    if firing is None or task.instances is None:
        return None
    # Instances that are made together have consecutive numbers.
    other = f"{parent}.{int(child) + distance}"
    found: Instance | None = case.runs.get(other) or case.works.get(f"{other}:{task.id}")
    if found and found.serial in firing.members:
        return found
    if not firing.extended or abs(distance) != 1:
        return None
    gaps = {
        (int(path_of(one).rpartition(".")[2]) - int(child)) * distance: one
        for one in unfinished(firing)
    }
    nearest = min((gap for gap in gaps if gap > 0), default=0)
    return gaps[nearest] if nearest else None


def caller_of(step: Step, subnet: NetInstance) -> tuple[NetInstance, Task]:
    parent = step.case.runs[above(subnet.path)]
    return parent, step.spec.task(parent.net, subnet.task)


def may_finish(step: Step, run: NetInstance, task: Task, path: str) -> bool:
    """Whether the automated instance at `path` may hand its result to `run`."""
    if task.instances and not _has_finished(sibling_instance(step, task, path, -1)):
        return False
    if len(run.busy) + len(run.enabled) == 1:
        return True
    branches, tasks = branches_of(step.spec, run.net), step.spec.nets[run.net].tasks
    return not any(
        branches.holds_up(other, task.id) and runs_codelets(step, branches.gateways_of(other))
        for other in (*run.busy, *(name for name in run.enabled if not tasks[name].timer))
    )


def may_end(step: Step, subnet: NetInstance) -> bool:
    if not runs_codelets(step, branches_of(step.spec, subnet.net).gateways):
        return True
    return may_finish(step, *caller_of(step, subnet), subnet.path)


def is_at_end(step: Step, run: NetInstance) -> bool:
    return step.spec.nets[run.net].end in run.tokens


def waits_to_begin(step: Step, task: Task, subnet: NetInstance) -> bool:
    """Whether a loop's iteration must wait before it begins.

    In a sequential loop, an iteration gets its token when the one before it ends.
    """
    loop = loop_of(step.spec, task)
    if not (loop.carried or loop.forced_mode):
        return False
    overlaps = runs_codelets(step, branches_of(step.spec, subnet.net).gateways)
    sequential = loop.forced_mode is Mode.SEQUENTIAL or (bool(loop.carried) and not overlaps)
    return sequential and sibling_instance(step, task, subnet.path, -1) is not None


def carry_to_next_iteration(step: Step, task: Task, ended: NetInstance) -> NetInstance | None:
    """Gives the next iteration its carried values, and returns it if it has yet to begin."""
    loop = loop_of(step.spec, task)
    following = (
        sibling_instance(step, task, ended.path, 1) if loop.carried or loop.forced_mode else None
    )
    if not isinstance(following, NetInstance):
        return None
    if loop.carried:
        _receive(step, loop, following, ended, loop.carried)
    return None if following.tokens or following.busy else following


def _receive(
    step: Step, loop: Loop, run: NetInstance, previous: NetInstance, names: Collection[str]
) -> None:
    slots = step.tables[run.net].variables
    step.assign(run, carried_values(step, slots, loop, previous.values, names))


def carried_values(
    step: Step, slots: dict[str, Slot], loop: Loop, previous: Values, names: Collection[str]
) -> Values:
    given = {}
    for name in names:
        source = previous.get(loop.carried[name])
        content = inner_xml(parse(source)) if source else ""
        given[name] = f"<{name}>{content}</{name}>" if content else slots[name].empty
    filled = {name: slots[name] for name in names if given[name] is not slots[name].empty}
    what = "Cannot pass a value on to the next iteration"
    return given | values.accept_all(step, filled, given, what)


def admit(step: Step, work: Work) -> bool:
    """Whether an automated item may start. If so, gives it the previous iteration's values."""
    item = work.item
    if item.parent is not None:
        task = step.table(item).task
        loop = loop_of(step.spec, task) if task.instances else None
        in_order = loop and (loop.carried or loop.forced_mode is Mode.SEQUENTIAL)
        return not in_order or _has_finished(sibling_instance(step, task, item.path, -1))
    run = step.case.runs[item.path]
    if not run.path:
        return True
    parent, task = caller_of(step, run)
    loop = loop_of(step.spec, task) if task.instances else None
    if loop is None or loop.forced_mode is Mode.SEQUENTIAL or item.task not in loop.dependent:
        return True
    previous = sibling_instance(step, task, run.path, -1)
    if not isinstance(previous, NetInstance):
        return True
    needed = loop.needs.get(item.task, [])
    awaited = {writer for name in needed for writer in loop.writers[name]}
    if _mode(step, loop, run, parent.busy[task.id]) is Mode.DOPIPE:
        awaited.add(item.task)
    consumer = loop.dependent[loop.dependent.index(item.task) + 1 :][:1]
    oldest_queued = sibling_instance(step, task, run.path, -loop.queue - 1)
    if not (_is_past(step, previous, awaited) and _is_past(step, oldest_queued, consumer)):
        return False
    if needed:
        _receive(step, loop, run, previous, needed)
    return True


def _mode(step: Step, loop: Loop, run: NetInstance, firing: Firing) -> Mode:
    """Chooses a loop's mode. It may change as costs are measured, and no result depends on it."""
    automation = step.context.automation
    assert automation is not None
    measured = automation.seconds(step.spec, run.net)
    complete = measured.keys() >= loop.costs.keys()
    return choose(loop, automation.cores, firing.instances, measured if complete else {})


def _is_past(step: Step, run: Instance | None, stages: Collection[str]) -> bool:
    if not isinstance(run, NetInstance):
        return True
    body = branches_of(step.spec, run.net)
    ahead = (task for name in run.tokens for task in body.net.conditions[name].consumers)
    return all(body.reach(task).isdisjoint(stages) for task in (*run.busy, *ahead))
