"""Lets an activity run several times at once. A busy YAWL task is not enabled again."""

from math import prod

from marina.core.notations.bpmn.concurrency import is_fork
from marina.core.notations.bpmn.graph import Kind, Node, Scope, add_after, add_before, connect, wrap

_FEWEST, _MOST = 4, 8
_TAKES_TIME = (Kind.PERSON, Kind.WORKER, Kind.TIMER, Kind.SUBNET)


def add_copies(scope: Scope, twice: set[Node]) -> None:
    """Each token goes to the first idle one of several composite tasks, which share one subnet."""
    tokens = prod(len(node.outgoing) for node in scope.nodes if is_fork(node))
    count = max(_FEWEST, min(_MOST, tokens))
    for node in [node for node in scope.nodes if node in twice]:
        in_race = any(arrow.source.kind is Kind.RACE for arrow in node.incoming)
        if node.boundaries:
            scope.report.note(node, "has boundary events, so a second token waits for the first")
        elif node.kind in _TAKES_TIME and not (node.host or in_race or node.corrects):
            scope.report.note(
                node, f"can be reached again meanwhile. It runs up to {count} at once"
            )
            queue, done = add_before(node, "queue", Kind.RACE), add_after(node, "done")
            first = node if node.body else wrap(node, "copy")
            for _ in range(count - 1):
                copy = scope.add(node, "copy", Kind.SUBNET, node.name)
                copy.body, copy.each, copy.needs = first.body, first.each, first.needs
                connect(queue, copy)
                connect(copy, done)
