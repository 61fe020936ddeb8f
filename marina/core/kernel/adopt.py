"""Rebuilds a case that another engine has half finished. `commands.Adopt` says from what."""

import re

from msgspec.structs import replace

from marina.core import commands
from marina.core.audiences import under_four_eyes
from marina.core.events import CaseAdopted
from marina.core.items import FINISHED, SERVICE, UNFINISHED, Item, Status
from marina.core.kernel import deadlines, mappings, ordering, values
from marina.core.kernel.case import AlarmKind, NetInstance, above
from marina.core.kernel.earlier_work import possibly_done
from marina.core.kernel.firing import add_firing, add_result, add_run, move_tokens
from marina.core.kernel.four_eyes import record_unknown_performer
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable
from marina.core.kernel.timers import set_timer_state
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState, Done, NetView

_PATH = re.compile(r"(\.[0-9]{1,9})*")


def adopt(step: Step, command: commands.Adopt) -> Done:
    case = step.case
    step.events.append(CaseAdopted())
    owners = {path: task for view in command.nets for task in view.busy for path in view.busy[task]}
    for view in sorted(command.nets, key=lambda view: _numbers(view.path)):
        _adopt_net(step, view, owners.get(view.path, ""))
    _require("" in case.runs, "its root net is missing")
    for item in sorted(command.items, key=lambda item: _numbers(item.path)):
        _adopt_item(step, item)
    for view in command.nets:
        run = case.runs[view.path]
        _use_number(step, run, command.children.get(run.path, view.children))
        for task in view.busy:
            _count_instances(step, run, _table(step, run, task), view)
    _adopt_performers(step, command)
    started_at = case.runs[""].started_at
    step.set_case(state=CaseState.RUNNING, started_at=started_at, observer=command.observer)
    step.set_case(reference=command.reference)
    deadlines.follow_model(step, {})
    settle(step)
    if command.suspended and case.state is CaseState.RUNNING:
        step.set_case(state=CaseState.SUSPENDED)
        deadlines.follow_suspension(step)
    return Done()


def _adopt_performers(step: Step, command: commands.Adopt) -> None:
    for task_id, holders in (command.performers or {}).items():
        if step.spec.find_task(task_id):
            step.put(step.case.performers, task_id, holders)
    if command.performers is None and (guarded := under_four_eyes(step.spec)):
        done = guarded & possibly_done(step.spec, step.case, command.nets)
        for task in filter(None, map(step.spec.find_task, sorted(done))):
            record_unknown_performer(step, task)


def _require(fact: object, otherwise: str) -> None:
    if not fact:
        raise Refusal(Cause.INVALID, f"Cannot take over the case: {otherwise}.")


def _numbers(path: str) -> list[int]:
    _require(_PATH.fullmatch(path), f'"{path}" is not a path such as .1.2')
    return [int(number) for number in path.split(".")[1:]]


def _use_number(step: Step, run: NetInstance, number: int) -> None:
    step.set(run, "children", max(run.children, number))


def _table(step: Step, run: NetInstance, task: str) -> TaskTable:
    tasks = step.tables[run.net].tasks
    _require(task in tasks, f"the net {run.net} has no task {task}")
    return tasks[task]


def _adopt_net(step: Step, view: NetView, owner: str) -> None:
    case = step.case
    _require(view.path not in case.runs, f'there are two nets at "{view.path}"')
    parent = case.runs.get(above(view.path)) if view.path else None
    if parent and owner in parent.busy:
        expected = _table(step, parent, owner).task.decomposition
    else:
        _require(not view.path, f"the subnet at {view.path} belongs to no busy task")
        expected = step.spec.root.id
    _require(view.net == expected and view.net in step.spec.nets, f"{view.net} is not {expected}")
    net = step.spec.nets[view.net]
    given = values.read_values(view.data)
    known = {name: given[name] for name in net.variables if name in given}
    run = add_run(step, view.path, net.id, owner if parent else "", known)
    step.set(run, "started_at", view.started_at or step.context.now)
    if parent:
        step.put(parent.busy[owner].members, run.serial, run)
        _use_number(step, parent, _numbers(view.path)[-1])
    for task in view.busy:
        add_firing(step, run, _table(step, run, task).task.id, 0)
    for task, state in view.timers.items():
        set_timer_state(step, run, task, state)
    for condition in view.tokens:
        _require(condition in net.conditions, f"the net {net.id} has no condition {condition}")
    move_tokens(step, run, {name: count for name, count in view.tokens.items() if count > 0})


def _adopt_item(step: Step, given: Item) -> None:
    case = step.case
    _require(given.id not in case.works, f"there are two items {given.id}")
    is_child = given.path not in case.runs
    _require(not is_child or above(given.path) in case.runs, f"{given.id} is in no running net")
    run = case.runs[above(given.path) if is_child else given.path]
    table, firing = _table(step, run, given.task), run.busy.get(given.task)
    parent = case.works.get(f"{run.path}:{given.task}")
    if is_child:
        allowed = {*UNFINISHED, *FINISHED} - {Status.ENABLED} if firing and parent else set()
    else:
        allowed = {Status.PARENT} if firing else {Status.ENABLED, Status.SUSPENDED}
    _require(given.status in allowed and not table.silent, f"{given.id} cannot be {given.status}")
    started = given.status is Status.EXECUTING or (given.status is Status.SUSPENDED and is_child)
    started_at = given.started_at or (step.context.now if given.status is Status.EXECUTING else 0)
    item = replace(
        given,
        net=run.net,
        serial=step.next_serial(),
        parent=parent.serial if parent else None,
        started_at=started_at if started or given.status in FINISHED else 0,
        holder=given.holder or (SERVICE if started and started_at else ""),
        held_until=0,
        timer_expiry=given.timer_expiry or (parent.item.timer_expiry if parent else 0),
        blocked=False,
        due_at=0,
    )
    hidden = None
    if firing and is_child and item.data is None:
        hidden = _input_again(step, run, table, len(firing.members))
        if item.started_at:
            item, hidden = replace(item, data=hidden), None
    work = step.add_work(item, hidden)
    if firing is None:
        step.put(run.enabled, item.task, work)
        step.review[run.serial, item.task] = (run, table)
    elif is_child:
        step.put(firing.members, work.serial, work)
        _use_number(step, run, _numbers(item.path)[-1])
    inherited = parent is not None and parent.item.timer_expiry
    # An automated item outlives its timer. Any other's "expired" is of an earlier round.
    spent = table.automated and run.timers.get(item.task) == "expired"
    if item.timer_expiry and not (inherited or spent or item.status in FINISHED):
        step.arm(AlarmKind.TIMEOUT, item.id, item.timer_expiry)
        set_timer_state(step, run, item.task, "active")


def _input_again(step: Step, run: NetInstance, table: TaskTable, position: int) -> str:
    """Rebuilds the input of an adopted instance from its task's mappings.

    An added instance's own value is lost if it was not given: YAWL does not export it.
    """
    inputs = mappings.task_inputs(step, run, table)
    if instances := table.task.instances:
        pieces = mappings.split_instances(step, run, table.task, instances)
        inputs = mappings.with_instance(inputs, instances, "".join(pieces[position : position + 1]))
    return mappings.item_data(table, inputs)


def _count_instances(step: Step, run: NetInstance, table: TaskTable, view: NetView) -> None:
    task = table.task.id
    firing, results = run.busy[task], view.results.get(task, [])
    if table.decomposition is None:
        step.arm(AlarmKind.DELAY, f"{run.path}:{task}", view.delays.get(task, step.context.now))
        return
    unfinished = len(ordering.unfinished(firing))
    _require(unfinished, f"{task} is busy, but has no unfinished instance")
    finished = max(len(results), len(firing.members) - unfinished)
    step.set(firing, "finished", finished)
    step.set(firing, "instances", finished + unfinished)
    for text in results:
        add_result(step, firing, text)
