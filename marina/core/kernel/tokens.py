"""The token game of one net, on plain markings. The kernel and the analyses both play it.

A marking is `tokens`, which holds only the conditions that have some, and the `busy` tasks. A task
that `is_enabled` starts by taking one of its `join_options`, and is then busy. When it ends, it
stops its `cancels_tasks`, and `produce` empties its `cancels_conditions` and marks one of its
`split_options`. Silent tasks start before any other, and a net ends once its `end` is marked.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import combinations

from marina.core.kernel.or_join import must_wait
from marina.core.model import Gate, Net, Specification, Task
from marina.core.step_context import StepContext

Tokens = Mapping[str, int]


def is_silent(spec: Specification, task: Task) -> bool:
    """Whether a task is empty or composite.

    Empty and composite tasks have no work item, and start as soon as they can.
    """
    return task.decomposition not in spec.gateways


def is_enabled(
    spec: Specification, task: Task, tokens: Tokens, busy: Collection[str], context: StepContext
) -> bool:
    if task.id in busy:
        return False
    inputs = task.inputs
    if len(inputs) == 1:
        return inputs[0] in tokens
    if task.join is Gate.AND:
        return len(tokens) >= len(inputs) and all(map(tokens.__contains__, inputs))
    if tokens.keys().isdisjoint(inputs):
        return False
    return task.join is Gate.XOR or not must_wait(spec, task, tokens, busy, context)


def waiting_tasks(net: Net, tokens: Tokens) -> list[Task]:
    """The tasks with a token before them. No other can be enabled."""
    names = {name for condition in tokens for name in net.conditions[condition].consumers}
    return [net.tasks[name] for name in sorted(names)]


def join_options(task: Task, tokens: Tokens) -> list[tuple[str, ...]]:
    """The sets of conditions from which an enabled task may take one token each."""
    if len(task.inputs) == 1 or task.join is Gate.AND:
        return [task.inputs]
    marked = tuple(condition for condition in task.inputs if condition in tokens)
    return [marked] if task.join is Gate.OR else [(condition,) for condition in marked]


def split_options(task: Task) -> Iterator[tuple[str, ...]]:
    """The sets of conditions that a task may mark, were its predicates free choices."""
    outputs = tuple(flow.condition for flow in task.flows)
    if task.split is Gate.AND:
        yield outputs
        return
    for size in range(1, len(outputs) + 1 if task.split is Gate.OR else 2):
        yield from combinations(outputs, size)


def split_allows(task: Task, outputs: Collection[str]) -> bool:
    """Whether `outputs` is among the `split_options`, which may be too many to list."""
    chosen, possible = set(outputs), {flow.condition for flow in task.flows}
    if not chosen or len(chosen) < len(outputs) or not chosen <= possible:
        return False
    return {Gate.AND: chosen == possible, Gate.XOR: len(chosen) == 1, Gate.OR: True}[task.split]


def consume(tokens: Tokens, inputs: Iterable[str]) -> dict[str, int]:
    """The new counts of the conditions that change when a task starts."""
    return {condition: tokens[condition] - 1 for condition in inputs}


def produce(task: Task, tokens: Tokens, outputs: Iterable[str]) -> dict[str, int]:
    """The new counts of the conditions that change when a task ends."""
    counts = {condition: 0 for condition in task.cancels_conditions if condition in tokens}
    for condition in outputs:
        counts[condition] = counts.get(condition, tokens.get(condition, 0)) + 1
    return counts


def changed(tokens: Tokens, counts: Tokens) -> dict[str, int]:
    """Applies to `tokens` the counts that `consume` or `produce` returned."""
    return {condition: count for condition, count in {**tokens, **counts}.items() if count}
