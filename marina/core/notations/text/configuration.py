"""Reads what a reference model lets its users choose about a task."""

from collections.abc import Callable
from itertools import combinations

from marina.core.model import Configuration, Gate, InstanceConfiguration, Port, Task
from marina.core.notations.text import keys
from marina.core.notations.text.nodes import Node

INSTANCE_KEYS = ("minimum_increase", "maximum_decrease", "threshold_increase")
MOST_OR_FLOWS = 8  # an OR-split has a port for each set of its flows
_SETTINGS = {"activated": "activated", "blocked": "blocked", "hidden": "hidden", "open": ""}


def all_ports(task: Task, before: list[str]) -> Configuration:
    """What `configurable: true` stands for: every way in and out, activated."""
    after = [flow.target for flow in task.flows]
    sizes = {Gate.AND: [len(after)], Gate.XOR: [1], Gate.OR: list(range(1, len(after) + 1))}
    ways_in = combinations(before, 1 if task.join is Gate.XOR else len(before))
    ways_out = (way for size in sizes[task.split] for way in combinations(after, size))
    return Configuration(
        join=tuple(Port(elements=way, value="activated") for way in ways_in),
        split=tuple(Port(elements=way, value="activated") for way in ways_out),
    )


def read_configuration(
    node: Node | None, task: Task, before: list[str], element: Callable[[Node, str], str]
) -> Configuration | None:
    if node is None or (isinstance(node.value, str) and not node.flag()):
        return None
    if isinstance(node.value, str):
        if task.split is Gate.OR and len(task.flows) > MOST_OR_FLOWS:
            node.fail(f'With over {MOST_OR_FLOWS} flows to choose from, list the ports in "split".')
        return all_ports(task, before)
    fields = node.fields(keys.CONFIGURATION, "a configuration")

    def port(entry: Node) -> Port:
        names, _, value = entry.text().partition("=")
        setting = entry.holding(value.strip() or "activated").choice(_SETTINGS)
        ends = tuple(element(entry, name) for name in names.split("+") if name.strip())
        return Port(elements=ends, value=setting)

    join, split = (
        tuple(map(port, fields[side].each())) if side in fields else ()
        for side in ("join", "split")
    )
    found = Configuration(join=join, split=split)
    if "cancellation" in fields:
        found.cancellation = fields["cancellation"].choice(_SETTINGS)
    if not fields.keys().isdisjoint((*INSTANCE_KEYS, "static")):
        found.instances = InstanceConfiguration(
            **{key: fields[key].whole_number() if key in fields else 0 for key in INSTANCE_KEYS},
            restrict_to_static="static" in fields and fields["static"].flag(),
        )
    return found
