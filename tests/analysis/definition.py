"""The definition of a partition, tested on one group against every state of its net."""

from dataclasses import replace

from marina.core.expressions import reads
from marina.core.kernel.tokens import is_enabled
from marina.core.model import Condition
from tests.analysis import exhaustive


def is_partition(spec, states, names):
    net = spec.root
    tasks = [net.tasks[name] for name in names]
    inner = {
        c.id
        for c in net.conditions.values()
        if c.producers and c.consumers and {*c.producers, *c.consumers} <= names
    }
    entries = [(c, task) for task in tasks for c in task.inputs if c not in inner]
    exits = [(f.condition, task) for task in tasks for f in task.flows if f.condition not in inner]
    if len(entries) != 1 or len(exits) != 1 or any(task.timer for task in tasks):
        return False
    roles = [set(task.resourcing.roles) for task in tasks if task.resourcing]
    if roles and not set.intersection(*roles):
        return False
    group = names | inner
    return all(
        _undisturbed(spec, state, group, entries[0][0], exits[0][1]) for state in states
    ) and _always_gives_one_token(spec, group, entries[0][1])


def _undisturbed(spec, state, group, before, last):
    net, tokens, busy = spec.root, dict(state[0]), dict(state[1])
    active = tokens.keys() | busy.keys()
    if not active & group:
        return True
    tasks = [net.tasks[name] for name in group if name in net.tasks]
    read = {name for t in tasks for m in t.input_mappings for name in reads(m.query, net.id)}
    for task in map(net.tasks.get, busy):
        hit = active & {*task.cancels_tasks, *task.cancels_conditions}
        if task.id not in group:
            if hit & group or read & {mapping.target for mapping in task.output_mappings}:
                return False
        elif hit - group and not (task is last and (len(task.flows) == 1 or task.split == "and")):
            return False
    alone = {c: n for c, n in tokens.items() if c in group}, busy.keys() & group
    return not active & {before, net.end} and all(
        is_enabled(spec, task, tokens, busy, exhaustive.CONTEXT)
        == is_enabled(spec, task, *alone, exhaustive.CONTEXT)
        for task in tasks
    )


def _always_gives_one_token(spec, group, first):
    def end(condition, outer):
        return condition if condition in group else outer

    tasks = {
        task.id: replace(
            task,
            inputs=tuple(end(condition, "in") for condition in task.inputs),
            flows=tuple(replace(flow, condition=end(flow.condition, "out")) for flow in task.flows),
        )
        for task in spec.root.tasks.values()
        if task.id in group
    }
    conditions = {name: c for name, c in spec.root.conditions.items() if name in group}
    conditions |= {"in": Condition(id="in", consumers=(first.id,)), "out": Condition(id="out")}
    net = replace(spec.root, start="in", end="out", tasks=tasks, conditions=conditions)
    alone = replace(spec, nets={net.id: net}, cache={})
    _, graph = exhaustive.explore(alone, net, 3000, all_wait=True)
    return exhaustive.can_reach(graph, graph.keys() & {_DONE}) == graph.keys()


_DONE = (frozenset({("out", 1)}), frozenset())
