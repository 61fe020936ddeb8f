"""Data dependences between the tasks of a net that its control flow leaves unordered."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from marina.analysis.planning.acyclic_net import Guard, Node, rivals
from marina.analysis.planning.graphs import set_bits
from marina.core.model import Net, Task
from marina.core.task_variables import read_by, written_by


@dataclass(slots=True)
class Dataflow:
    dependences: list[tuple[Node, Node]] = field(default_factory=list)
    races: dict[str, list[Task]] = field(default_factory=dict)  # parallel writers, by variable


def dataflow(net: Net, nodes: Sequence[Node], guards: dict[Node, Guard]) -> Dataflow:
    """Finds the data dependences and races among a net's tasks.

    Of two tasks that share a variable that one writes, the one enabled earlier goes first.
    """
    writes = {node: written_by(node.task) for node in nodes if node.task}
    found = Dataflow()
    if not any(writes.values()):
        return found
    order = _by_depth(nodes, writes)
    tasks = [(node, node.task) for node in order if node.task]
    place = {node: index for index, (node, _) in enumerate(tasks)}
    opposed = rivals([guards[node] for node, _ in tasks])
    by_control, by_any = dict.fromkeys(order, 0), dict.fromkeys(order, 0)  # ancestors
    writers: dict[str, int] = defaultdict(int)
    readers: dict[str, int] = defaultdict(int)
    racing: dict[str, int] = defaultdict(int)
    for node in order:
        if node.task:
            own, apart = 1 << place[node], ~opposed[place[node]]
            conflicts = 0
            for name in writes[node]:
                if parallel := writers[name] & apart & ~by_control[node]:
                    racing[name] |= parallel | own
                conflicts |= writers[name] | readers[name]
                writers[name] |= own
            for name in read_by(net, node.task):
                conflicts |= writers[name]
                readers[name] |= own
            while conflicts := conflicts & apart & ~(by_any[node] | own):
                earlier, _ = tasks[conflicts.bit_length() - 1]
                found.dependences.append((earlier, node))
                by_any[node] |= by_any[earlier]
            by_control[node] |= own
            by_any[node] |= own
        for target in node.successors:
            by_control[target] |= by_control[node]
            by_any[target] |= by_any[node]
        del by_control[node]
    for name, bits in sorted(racing.items()):
        found.races[name] = [tasks[index][1] for index in set_bits(bits)][::-1]
    return found


def _by_depth(nodes: Sequence[Node], writes: dict[Node, set[str]]) -> list[Node]:
    depth = dict.fromkeys(nodes, 0)
    for node in nodes:
        for target in node.successors:
            depth[target] = max(depth[target], depth[node] + 1)
    return sorted(nodes, key=lambda node: (depth[node], not writes.get(node)))
