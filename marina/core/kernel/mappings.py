"""Runs a task's queries: data in and out, instances, and predicates."""

import re

from marina.core.expressions import evaluate, evaluate_each, holds, number, reads
from marina.core.expressions.service_calls import SERVICE_CALL, cost_calls
from marina.core.kernel.case import Firing, NetInstance
from marina.core.kernel.step import Step, byte_length, check_size
from marina.core.kernel.tables import Slot, TaskTable
from marina.core.kernel.tokens import split_allows
from marina.core.kernel.values import check, is_empty
from marina.core.limits import INSTANCES_PER_TASK
from marina.core.model import Gate, Instances, Query, Task, Values
from marina.core.refusals import Cause, Refusal

_ROOT_NAME = re.compile(r"\s*<([^\s/>]+)")
_START_TAG = re.compile(r"""<([^\s/>]+)(?:[^>"'/]|"[^"]*"|'[^']*')*""")
_TIMER_TEST = re.compile(r"""\s*timer\s*\(([^)]+)\)\s*(!?=)\s*['"](\w+)['"]\s*""")


class NoCostService(Exception):
    """A choice depends on what only YAWL's cost service could tell."""


def _with_context(refusal: Refusal, what: str) -> Refusal:
    return Refusal(refusal.cause, f"{what}: {refusal.message}", refusal.faults)


def _mapped(step: Step, slot: Slot, query: Query, root: str, values: Values | str) -> str:
    element = evaluate(query, root, values, step.context)
    blank = not element or (is_empty(element) and ("=" not in element or "xmlns" in element))
    return slot.empty if blank else element


def task_inputs(step: Step, run: NetInstance, table: TaskTable) -> Values:
    """Evaluates a task's input mappings. The instance parameter is left as an empty text."""
    values: Values = {}
    if step.context.chooser:
        return values
    for slot, query in table.inputs:
        name = slot.variable.name
        if query is None:
            values[name] = ""
            continue
        element = task_input(step, run, table, slot, query)
        if element is not slot.empty or slot.required or table.silent:
            values[name] = element
    return values


def task_input(step: Step, run: NetInstance, table: TaskTable, slot: Slot, query: Query) -> str:
    try:
        element = _mapped(step, slot, query, run.net, run.values)
        if table.checks_inputs and (element is not slot.empty or slot.required):
            check(step, slot, element)
    except Refusal as refusal:
        what = f"Cannot map the input {slot.variable.name} of {table.task.id}"
        raise _with_context(refusal, what) from None
    return element


def item_data(table: TaskTable, values: Values) -> str:
    """Inputs as a work item shows them, with the attributes of their declarations."""
    pieces = [table.start_tag]
    for name, element in values.items():
        slot = table.parameters.get(name)
        if slot and slot.attributes and (tag := _START_TAG.match(element)):
            element = f"<{tag[1]}{slot.attributes}{element[tag.end() :]}"
        pieces.append(element)
    pieces.append(table.end_tag)
    data = "".join(pieces)
    check_size(byte_length(data), "The input of a work item")
    return data


def instance_inputs(step: Step, run: NetInstance, table: TaskTable) -> list[Values]:
    """The inputs of each instance that the task would start with now."""
    shared = task_inputs(step, run, table)
    task = table.task
    if task.instances is None:
        return [shared]
    pieces = split_instances(step, run, task, task.instances)
    least = max(1, bound(step, run, task, task.instances.minimum))
    most = bound(step, run, task, task.instances.maximum)
    if not least <= len(pieces) <= most:
        raise Refusal(
            Cause.INVALID,
            f"{task.id} needs from {least} to {most} instances, but its data gives {len(pieces)}.",
        )
    check_instance_count(task, len(pieces))
    step.count_copy(len(pieces) * sum(map(len, shared.values())), task.id)
    return [with_instance(shared, task.instances, piece) for piece in pieces]


def with_instance(shared: Values, instances: Instances, piece: str) -> Values:
    return {**shared, instances.parameter: piece} if instances.parameter in shared else shared


def split_instances(step: Step, run: NetInstance, task: Task, instances: Instances) -> list[str]:
    try:
        source = evaluate(instances.source, run.net, run.values, step.context)
        root = _ROOT_NAME.match(source)
        pieces = evaluate_each(instances.splitter, root[1], source, step.context) if root else []
        if not all(piece.startswith("<") for piece in pieces):
            raise Refusal(Cause.INVALID, "the splitting query must give elements.")
    except Refusal as refusal:
        raise _with_context(refusal, f"Cannot split the data of {task.id} into instances") from None
    return pieces


def check_instance_count(task: Task, count: int) -> None:
    if count > INSTANCES_PER_TASK:
        raise Refusal(
            Cause.LIMIT,
            f"{task.id} would have {count:,} instances; the limit is {INSTANCES_PER_TASK:,}.",
        )


def bound(step: Step, run: NetInstance, task: Task, query: Query) -> int:
    try:
        return number(query, run.net, run.values, step.context)
    except Refusal as refusal:
        raise _with_context(refusal, f"Cannot work out the instance bounds of {task.id}") from None


def threshold(step: Step, run: NetInstance, task: Task, firing: Firing) -> int:
    """A multiple-instance task's current threshold.

    It is evaluated again when the net's data has changed, as another branch may cause.
    """
    if task.instances and firing.threshold_revision != run.revision and not step.context.chooser:
        wanted = bound(step, run, task, task.instances.threshold)
        step.set(firing, "threshold", max(0, min(wanted, INSTANCES_PER_TASK)))
        step.set(firing, "threshold_revision", run.revision)
    return firing.threshold


def task_outputs(step: Step, table: TaskTable, output: Values, unknown: frozenset[str]) -> Values:
    """The net variables that one instance's output gives."""
    values: Values = {}
    root = table.task.decomposition
    for slot, query in table.outputs:
        name = slot.variable.name
        if unknown and _lacks_source(query, root, output, unknown):
            continue
        try:
            element = _mapped(step, slot, query, root, output)
            if element is not slot.empty:
                check(step, slot, element)
            values[name] = element
        except Refusal as refusal:
            if not _may_ignore_failure(refusal, query, root, unknown):
                raise _with_context(
                    refusal, f"Cannot map {table.task.id}'s output to {name}"
                ) from None
    return values


def instance_result(step: Step, task: Task, output: Values, unknown: frozenset[str]) -> str | None:
    query = task.instances.output if task.instances else None
    if query is None or _lacks_source(query, task.decomposition, output, unknown):
        return None
    try:
        return evaluate(query, task.decomposition, output, step.context)
    except Refusal as refusal:
        if _may_ignore_failure(refusal, query, task.decomposition, unknown):
            return None
        raise _with_context(refusal, f"Cannot map the output of an instance of {task.id}") from None


def _lacks_source(query: Query, root: str, output: Values, unknown: frozenset[str]) -> bool:
    absent = unknown - output.keys()
    return bool(absent) and not absent.isdisjoint(reads(query, root) or ())


def _may_ignore_failure(refusal: Refusal, query: Query, root: str, unknown: frozenset[str]) -> bool:
    """Whether a failed mapping may be ignored, because it reads an output that has no value.

    A skip or a timeout must not fail for want of an output that nobody has given.
    """
    if not unknown or refusal.cause is not Cause.INVALID:
        return False
    sources = reads(query, root)
    return sources is None or not unknown.isdisjoint(sources)


def joined_results(step: Step, run: NetInstance, task: Task, results: list[str]) -> Values:
    instances = task.instances
    slot = step.tables[run.net].variables.get(instances.result_variable) if instances else None
    if instances is None or instances.joiner is None or slot is None:
        return {}
    root = task.decomposition
    try:
        element = _mapped(
            step, slot, instances.joiner, root, f"<{root}>{''.join(results)}</{root}>"
        )
        if element is not slot.empty:
            check(step, slot, element)
    except Refusal as refusal:
        raise _with_context(refusal, f"Cannot join the results of {task.id}") from None
    return {instances.result_variable: element}


def chosen_outputs(step: Step, run: NetInstance, task: Task) -> tuple[str, ...]:
    """The conditions that an XOR- or OR-split marks."""
    if step.context.chooser:
        outputs = step.context.chooser.split(run.path, task)
        if not split_allows(task, outputs):
            raise Refusal(Cause.INVALID, f"The split of {task.id} cannot mark {outputs}.")
        return outputs
    chosen = []
    fallback = task.flows[-1]
    for flow in task.flows:
        if flow.default:
            fallback = flow
            if task.split is Gate.XOR:
                continue
        if flow.predicate and _is_true(step, run, task, flow.predicate):
            chosen.append(flow.condition)
            if task.split is Gate.XOR:
                break
    return tuple(chosen) or (fallback.condition,)


def _is_true(step: Step, run: NetInstance, task: Task, predicate: Query) -> bool:
    text = predicate.text
    if ("timer" in text or "cost" in text or "Resource" in text) and "(" in text:
        if test := _TIMER_TEST.fullmatch(text):
            return (_timer_state(step, run, test[1]) == test[3]) == (test[2] == "=")
        if called := cost_calls(text):
            raise NoCostService(
                f"Cannot choose a flow out of {task.id}: the predicate at line {predicate.line}"
                f" calls {called[0]}(), and there is no cost service. Correct the data so that an"
                " earlier predicate holds, or repair the case by enabling the task that is next."
            )
        if (filled := _with_timer_states(step, run, text)) != text:
            predicate = Query(filled, predicate.line)
    try:
        return holds(predicate, run.net, run.values, step.context)
    except Refusal as refusal:
        raise _with_context(refusal, f"Cannot choose a flow out of {task.id}") from None


def _with_timer_states(step: Step, run: NetInstance, text: str) -> str:
    return SERVICE_CALL.sub(
        lambda call: f"'{_timer_state(step, run, call[2])}'" if call[1] else call[0], text
    )


def _timer_state(step: Step, run: NetInstance, name: str) -> str:
    """The state of a task's timer. The task is found by id or, as in YAWL, by name."""
    name = name.strip(" '\"")
    tasks = step.spec.nets[run.net].tasks
    task = tasks.get(name)
    if task is None or task.timer is None:
        task = next((task for task in tasks.values() if task.timer and task.name == name), task)
    if task is None:
        raise Refusal(Cause.INVALID, f"A predicate asks for timer({name}), which {run.net} lacks.")
    return run.timers.get(task.id, "dormant")
