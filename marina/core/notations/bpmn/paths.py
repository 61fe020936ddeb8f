"""Gives a scope one start, follows its links, and checks that every node is on a way to an end."""

from collections import defaultdict

from marina.core.graphs import reachable
from marina.core.model import Gate
from marina.core.notations.bpmn.document import is_true, name_of, text_of
from marina.core.notations.bpmn.graph import Kind, Node, Scope, add_after, connect
from marina.core.notations.bpmn.processes import ACTIVITIES, GATEWAYS


def follow_links(scope: Scope) -> None:
    links = [node for node in scope.nodes if node.trigger == "link"]
    catching: dict[str, list[Node]] = defaultdict(list)
    for node in links:
        if node.tag == "intermediateCatchEvent":
            for key in _link_keys(node):
                catching[key].append(node)
    for node in links:
        if node.tag == "intermediateCatchEvent" or node.outgoing:
            continue
        found = [catching[key] for key in _link_keys(node) if len(catching[key]) == 1]
        if found:
            connect(node, found[0][0])
        else:
            scope.report.fault(node, "needs exactly one catching link event of the same name")


def _link_keys(node: Node) -> list[str]:
    """What ties a link to its other half, the surest first. Last, all links of a scope match."""
    assert node.definition is not None
    catches = node.tag == "intermediateCatchEvent"
    target = node.definition.get("id") if catches else text_of(node.definition.find("{*}target"))
    names = (name_of(node.definition).casefold(), node.name.casefold())
    keys = [f"id {target}"] if target else []
    return [*dict.fromkeys([*keys, *(f"name {name}" for name in names if name)]), "any"]


def find_start(scope: Scope) -> None:
    """Start events are alternatives. Whatever else no flow leads to starts beside them."""
    report = scope.report
    starts = [node for node in scope.nodes if node.tag == "startEvent" and not node.incoming]
    loose = [n for n in scope.nodes if not (n.incoming or n.tag in ("startEvent", "boundaryEvent"))]
    idle = [n for n in (*starts, *loose) if not n.outgoing and n.tag not in ACTIVITIES]
    if len(idle) < len(scope.nodes):
        for node in idle:
            report.note(node, "has no flow in or out, so it has no effect")
        unused = set(idle)
        scope.nodes = [node for node in scope.nodes if node not in unused]
        starts, loose = ([n for n in nodes if n not in unused] for nodes in (starts, loose))
    for node in loose:
        if node.trigger == "link" or (starts and node.tag in GATEWAYS and not _instantiates(node)):
            report.fault(node, "has no incoming flow, so it is never reached. Draw a flow to it")
        elif starts:
            report.note(node, "has no incoming flow, so it begins when the process does")
    if len(starts) > 1:
        starts = [_before_all(starts, "choice", Kind.RACE)]
    if first := [*starts, *loose]:
        alone = len(first) == 1 and first[0].kind is Kind.EMPTY and (starts or not loose)
        scope.start = first[0] if alone else _before_all(first, "start", Kind.EMPTY)
    elif scope.nodes:
        report.fault(scope.nodes[0], "is in a process that has no start. Add a start event")


def _instantiates(gateway: Node) -> bool:
    return is_true(gateway.element, "instantiate")


def _before_all(nodes: list[Node], role: str, kind: Kind) -> Node:
    added = nodes[0].scope.add(nodes[0], role, kind)
    for node in nodes:
        connect(added, node)
    return added


def check_paths(scope: Scope) -> None:
    if scope.start is None:
        return
    reached = set(reachable([scope.start], lambda node: node.successors))
    for node in scope.nodes:
        if node not in reached:
            reason = "cannot be reached from a start event. Draw a flow that leads to it"
            return scope.report.fault(node, reason)
        if not node.outgoing and node.tag not in ("endEvent", ""):
            scope.report.note(node, "has no outgoing flow, so its path ends there")
    ending = set(
        reachable((n for n in scope.nodes if not n.outgoing), lambda node: node.predecessors)
    )
    stopped_from_outside = any(node.trigger == "terminate" for node in scope.nodes) or any(
        event.interrupts for caller in scope.callers for event in caller.boundaries
    )
    for node in reversed(scope.nodes.copy()):
        if node in ending:
            continue
        if not stopped_from_outside:
            reason = "leads only into a loop that has no way out. Add a flow to an end event"
            return scope.report.fault(node, reason)
        _add_unused_exit(node)
        ending.update(reachable([node], lambda n: (p for p in n.predecessors if p not in ending)))


def _add_unused_exit(node: Node) -> None:
    """YAWL wants a path from every task to the end, even where no case takes it."""
    choice = node.scope.add(node, "forever")
    arrow = node.outgoing[0]
    onward = arrow.target
    onward.incoming.remove(arrow)
    arrow.target = choice
    choice.incoming.append(arrow)
    add_after(choice, "never")
    choice.outgoing[0].predicate, choice.split = "false()", Gate.XOR
    connect(choice, onward, default=True)
