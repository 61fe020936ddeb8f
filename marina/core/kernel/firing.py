"""Starts and ends tasks. What that enables is noted on the step, for `settle` to follow up."""

from marina.core.events import NetStarted, TaskPassed
from marina.core.kernel import corrections, deadlines, mappings, ordering
from marina.core.kernel.case import AlarmKind, ConditionTokens, Firing, NetInstance, Result
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable
from marina.core.kernel.teardown import clear_task
from marina.core.kernel.timers import start_timer
from marina.core.kernel.tokens import consume, join_options, produce
from marina.core.kernel.values import accept_all, is_empty
from marina.core.limits import INSTANCES_PER_TASK, NET_DEPTH
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal

# So that the most instances of a composite task do not use up the step's firings between them.
_FIRINGS_PER_INSTANCE = 20
_WIDE = 64  # marked conditions
ALL_KNOWN: frozenset[str] = frozenset()


def move_tokens(step: Step, run: NetInstance, counts: dict[str, int]) -> None:
    net = step.tables[run.net]
    tokens = run.tokens
    for condition, count in counts.items():
        if count:
            step.put(tokens, condition, count)
        else:
            step.remove(tokens, condition)
        for table in net.consumers[condition]:
            if count or table.task.id in run.enabled:
                queue_for_settling(step, run, table)
    if run.wide:
        _store_token_records(step, run, counts)
    elif len(tokens) > _WIDE:
        step.set(run, "wide", True)
        _store_token_records(step, run, dict(sorted(tokens.items())))
    elif step.case.part_of_record:
        step.touch(run)
    if net.or_joins and not tokens.keys().isdisjoint(net.or_joins_by_input.keys()):
        step.moved[run.serial] = run
    if net.net.end in counts and net.net.end in tokens:
        step.ending.append(run)


def _store_token_records(step: Step, run: NetInstance, counts: dict[str, int]) -> None:
    for condition, count in counts.items():
        if condition in run.token_records:
            step.drop(run.token_records[condition])
            step.remove(run.token_records, condition)
        if count:
            token_record = ConditionTokens(step.next_serial(), run.path, condition, count)
            step.add(token_record)
            step.put(run.token_records, condition, token_record)


def queue_for_settling(step: Step, run: NetInstance, table: TaskTable) -> None:
    if table.silent:
        step.silent.append((run, table))
    else:
        step.review[run.serial, table.task.id] = (run, table)


def next_child(step: Step, run: NetInstance) -> str:
    step.set(run, "children", run.children + 1)
    return f"{run.path}.{run.children}"


def add_run(step: Step, path: str, net: str, task: str, values: Values) -> NetInstance:
    run = NetInstance(step.next_serial(), path, net, task, step.context.now, {}, {}, {}, {})
    step.add(run)
    step.put(step.case.runs, path, run)
    step.assign(run, step.tables[net].initial | values)
    return run


def add_firing(
    step: Step, run: NetInstance, task: str, instances: int, threshold: int = 0
) -> Firing:
    firing = Firing(step.next_serial(), run.path, task, instances, threshold=threshold)
    firing.members = {}  # quicker than its first use would be
    step.add(firing)
    step.put(run.busy, task, firing)
    return firing


def _take_tokens(step: Step, run: NetInstance, table: TaskTable) -> None:
    options = join_options(table.task, run.tokens)
    inputs = options[0]
    if len(options) > 1 and step.context.chooser:
        inputs = step.context.chooser.join(run.path, table.task, options)
        if inputs not in options:
            raise Refusal(Cause.INVALID, f"The join of {table.task.id} cannot take {inputs}.")
    move_tokens(step, run, consume(run.tokens, inputs))


def start_task(step: Step, run: NetInstance, table: TaskTable) -> tuple[Firing, list[Values]]:
    """Make an atomic or composite task busy. The caller makes an instance for each input."""
    task, threshold = table.task, 0
    _take_tokens(step, run, table)
    if task.instances and step.context.chooser:
        count, threshold = step.context.chooser.instances(run.path, task)
        mappings.check_instance_count(task, count)
        inputs: list[Values] = [{}] * max(1, count)
    else:
        inputs = mappings.instance_inputs(step, run, table)
    firing = add_firing(step, run, task.id, len(inputs), threshold)
    if task.instances:
        firing.first_child = run.children + 1
    return firing, inputs


def fire_silent(step: Step, run: NetInstance, table: TaskTable) -> None:
    task = table.task
    step.count_firing(task.id)
    if table.decomposition:
        firing, inputs = start_task(step, run, table)
        if table.has_deadline:
            deadlines.start_deadline(step, f"{run.path}:{task.id}", step.context.now)
        for values in inputs:
            start_subnet(step, run, table, firing, values)
        return
    _take_tokens(step, run, table)
    next_child(step, run)  # YAWL spends a number on it
    if task.timer:
        start_timer(step, run, table, None)
        name, alarms = f"{run.path}:{task.id}", step.case.alarms
        if (AlarmKind.DELAY, name) in alarms or (AlarmKind.SET_TIMER, name) in alarms:
            add_firing(step, run, task.id, 1)
            return
    exit_task(step, run, table)


def start_subnet(
    step: Step, run: NetInstance, table: TaskTable, firing: Firing, values: Values
) -> None:
    task = table.task
    if run.path.count(".") >= NET_DEPTH:
        raise Refusal(
            Cause.LIMIT,
            f"{task.id} would start a net more than {NET_DEPTH:,} levels deep."
            " Look for a recursion that never ends.",
        )
    step.count_copy(sum(map(len, values.values())), task.id)
    if task.instances:
        step.subnets += 1
        if step.subnets <= INSTANCES_PER_TASK:
            step.firings -= _FIRINGS_PER_INSTANCE
        step.count_firing(task.id)
        name = task.instances.parameter
        if name in values and not is_empty(values[name]):
            slots = {name: table.parameters[name]}
            values = values | accept_all(step, slots, values, f"Cannot start {task.id}")
    subnet = add_run(step, next_child(step, run), task.decomposition, task.id, values)
    step.put(firing.members, subnet.serial, subnet)
    step.events.append(NetStarted(subnet.path, subnet.net, task.id))
    if not (
        task.instances and not step.context.chooser and ordering.waits_to_begin(step, task, subnet)
    ):
        move_tokens(step, subnet, {step.spec.nets[subnet.net].start: 1})


def finish_instance(
    step: Step, path: str, table: TaskTable, output: Values, unknown: frozenset[str] = ALL_KNOWN
) -> None:
    """Finishes the task instance at `path`, and ends the task if that was the last one needed."""
    parent, _, child = path.rpartition(".")
    run = step.case.runs[parent]
    task = table.task
    firing = run.busy[task.id]
    values = {} if step.context.chooser else mappings.task_outputs(step, table, output, unknown)
    if task.instances is None:
        end_task(step, run, table, firing, values)
        return
    if not step.context.chooser:
        text = mappings.instance_result(step, task, output, unknown)
        if text is not None:
            add_result(step, firing, text, int(child))
    if values:
        step.set(firing, "outputs", (firing.outputs or {}) | values)
        step.grown(firing, sum(map(len, values.values())))
    step.set(firing, "finished", firing.finished + 1)
    finished = firing.finished
    if finished >= firing.instances or finished >= mappings.threshold(step, run, task, firing):
        end_task(step, run, table, firing, firing.outputs or {})


def add_result(step: Step, firing: Firing, text: str, child: int = 0) -> None:
    result = Result(step.next_serial(), firing.path, firing.task, text, child)
    step.add(result, len(text))
    step.put(firing.members, result.serial, result)


def results_of(firing: Firing) -> list[str]:
    members = (firing.members[serial] for serial in sorted(firing.members))
    return [member.text for member in members if isinstance(member, Result)]


def remove_cancelled_instance(step: Step, run: NetInstance, table: TaskTable, serial: int) -> None:
    """Removes a cancelled instance. The task goes on with the others, if there are any."""
    firing = run.busy[table.task.id]
    step.remove(firing.members, serial)
    step.set(firing, "instances", firing.instances - 1)
    if not firing.instances:
        _cancel_task(step, run, firing)
        move_tokens(step, run, {})
        if not run.tokens and not run.busy:
            step.ending.append(run)
    elif firing.finished >= firing.instances:
        end_task(step, run, table, firing, firing.outputs or {})


def end_task(
    step: Step, run: NetInstance, table: TaskTable, firing: Firing, values: Values
) -> None:
    if table.task.instances and not step.context.chooser:
        values = values | mappings.joined_results(step, run, table.task, results_of(firing))
    if table.error_slots:
        values = {slot.variable.name: slot.empty for slot in table.error_slots.values()} | values
    if values:
        if step.case.holds:
            values = corrections.with_offline_corrections(step, run, table, values)
        step.assign(run, values)
    clear_task(step, run, firing, completed=True)
    exit_task(step, run, table)


def exit_task(step: Step, run: NetInstance, table: TaskTable) -> None:
    task = table.task
    if table.silent:
        step.events.append(TaskPassed(run.path, run.net, task.id))
    for name in task.cancels_tasks:
        if name in run.busy:
            _cancel_task(step, run, run.busy[name])
    split(step, run, table)


def split(step: Step, run: NetInstance, table: TaskTable) -> None:
    """Marks the outputs that the task's split chooses.

    If a predicate needs YAWL's cost service, the task stays busy, with an incident.
    """
    task = table.task
    try:
        outputs = table.all_outputs or mappings.chosen_outputs(step, run, task)
    except mappings.NoCostService as lack:
        add_firing(step, run, task.id, 0)
        step.raise_incident(AlarmKind.SPLIT, f"{run.path}:{task.id}", str(lack))
        return
    if table.beside and not step.context.chooser:
        outputs = tuple(one for one in outputs if one != step.spec.nets[run.net].end)
    move_tokens(step, run, produce(task, run.tokens, outputs))
    if not run.tokens.keys().isdisjoint(task.inputs):
        queue_for_settling(step, run, table)


def _cancel_task(step: Step, run: NetInstance, firing: Firing) -> None:
    clear_task(step, run, firing, completed=False)
    queue_for_settling(step, run, step.tables[run.net].tasks[firing.task])
