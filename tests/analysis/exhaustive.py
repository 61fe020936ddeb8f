"""A plain search of every state of a whole case, subnets included, with no reduction."""

from marina.core.kernel import tokens as rules
from marina.core.step_context import StepContext

CONTEXT = StepContext(0)


class TooMany(Exception):
    pass


def started(net):
    """A net's state is its tokens and its busy tasks, each with its subnet's state or None."""
    return frozenset({(net.start, 1)}), frozenset()


def moves(spec, net, state, all_wait=False):
    """Each is (by the kernel itself, task, next state, whether a subnet left work behind)."""
    tokens, busy = dict(state[0]), dict(state[1])

    def leave(task, tokens, urgent, actor, improper=False):
        rest = frozenset((t, s) for t, s in busy.items() if t not in (task.id, *task.cancels_tasks))
        for outputs in rules.split_options(task):
            then = rules.changed(tokens, rules.produce(task, tokens, outputs))
            yield urgent, actor, (frozenset(then.items()), rest), improper

    for task in net.tasks.values():
        subnet = None if all_wait else spec.nets.get(task.decomposition)
        if task.id in busy and subnet and (subnet.end, 1) in busy[task.id][0]:
            improper = busy[task.id] != (frozenset({(subnet.end, 1)}), frozenset())
            yield from leave(task, tokens, 2, task, improper)
        elif task.id in busy and subnet:
            for urgent, actor, inner, improper in moves(spec, subnet, busy[task.id]):
                yield (
                    urgent,
                    actor,
                    (state[0], frozenset((busy | {task.id: inner}).items())),
                    improper,
                )
        elif task.id in busy:
            yield from leave(task, tokens, 0, task)
        elif rules.is_enabled(spec, task, tokens, busy, CONTEXT):
            silent = int(rules.is_silent(spec, task) and not all_wait)
            for inputs in rules.join_options(task, tokens):
                left = rules.changed(tokens, rules.consume(tokens, inputs))
                if silent and not subnet and not task.timer:
                    yield from leave(task, left, 1, task)
                else:
                    now_busy = busy | {task.id: subnet and started(subnet)}
                    yield (
                        silent,
                        task,
                        (frozenset(left.items()), frozenset(now_busy.items())),
                        False,
                    )


def explore(spec, net, limit, all_wait=False, first=None):
    """By state, nearest first: its distance and its moves."""
    first = first or started(net)
    distance, graph, queue = {first: 0}, {}, [first]
    for state in queue:
        found = [] if (net.end, 1) in state[0] else list(moves(spec, net, state, all_wait))
        urgency = max((move[0] for move in found), default=0)
        graph[state] = [move[1:] for move in found if move[0] == urgency]
        for _, then, _ in graph[state]:
            if then not in distance:
                distance[then] = distance[state] + 1
                queue.append(then)
        if len(queue) > limit:
            raise TooMany
    return distance, graph


def can_reach(graph, goals):
    earlier = {state: [] for state in graph}
    for state, found in graph.items():
        for _, then, _ in found:
            earlier[then].append(state)
    reached, queue = set(goals), list(goals)
    for state in queue:
        queue += set(earlier[state]) - reached
        reached.update(earlier[state])
    return reached


def faults(spec, limit=1500):
    """By kind, the length of the shortest run that shows one."""
    net = spec.root
    distance, graph = explore(spec, net, limit)
    last = [state for state in graph if not graph[state]]
    ended = [state for state in last if (net.end, 1) in state[0]]
    clean = (frozenset({(net.end, 1)}), frozenset())
    states = {
        "deadlock": set(last) - set(ended),
        "livelock": graph.keys() - can_reach(graph, last),
        "work-left": {s for s in ended if s != clean}
        | {s for s in graph if any(improper for _, _, improper in graph[s])},
    }
    found = {kind: min(map(distance.get, some)) for kind, some in states.items() if some}
    ran = {task for some in graph.values() for task, _, _ in some}
    used = {net.id} | {task.decomposition for task in ran}
    if any(t not in ran for n in spec.nets.values() if n.id in used for t in n.tasks.values()):
        found["dead-task"] = 0
    return found
