"""Reads a process, with its subprocesses and the processes that it calls, into scopes."""

from collections import defaultdict

from marina.core.documents import Element, local_name
from marina.core.model import Gate, Point, Resourcing
from marina.core.notations.bpmn.document import (
    BPMN,
    Document,
    child,
    documentation_of,
    is_true,
    name_of,
    text_of,
)
from marina.core.notations.bpmn.graph import Kind, Names, Node, Report, Scope, connect

TASKS = frozenset(
    {
        "task",
        "userTask",
        "manualTask",
        "serviceTask",
        "scriptTask",
        "businessRuleTask",
        "sendTask",
        "receiveTask",
    }
)
SUBPROCESSES = frozenset({"subProcess", "transaction", "adHocSubProcess"})
ACTIVITIES = TASKS | SUBPROCESSES | {"callActivity"}
EVENTS = frozenset(
    {"startEvent", "endEvent", "intermediateCatchEvent", "intermediateThrowEvent", "boundaryEvent"}
)
GATEWAYS = {
    "exclusiveGateway": Gate.XOR,
    "eventBasedGateway": Gate.XOR,
    "parallelGateway": Gate.AND,
    "inclusiveGateway": Gate.OR,
    "complexGateway": Gate.OR,
}
_NODE_TAGS = tuple(BPMN + tag for tag in (*ACTIVITIES, *EVENTS, *GATEWAYS))
_CHOREOGRAPHY = ("choreographyTask", "subChoreography", "callChoreography", "implicitThrowEvent")
_TOUCHING = 15.0  # how far the loose end of an arrow may be from a shape
_MOST_LOOSE_ENDS = 200


def node_elements(container: Element) -> list[Element]:
    return list(container.iterchildren(*_NODE_TAGS))


def called_process(document: Document, call: Element) -> Element | None:
    named = next((one.get("processId") for one in call.iter("{*}calledElement")), None)
    found = document.find(named or call.get("calledElement"))
    usable = found is not None and local_name(found) == "process" and node_elements(found)
    return found if usable else None


class FileIndex:
    """What the reading of each pool looks up."""

    def __init__(self, document: Document, report: Report) -> None:
        self.lanes: dict[Element, str] = {}
        for reference in document.all("flowNodeRef"):  # inner lanes come later
            member = document.find(text_of(reference))
            if member is not None and (lane := name_of(reference.getparent())):
                self.lanes[member] = lane
        self.flows: dict[Element | None, list[Element]] = defaultdict(list)  # by their container
        for flow in document.all("sequenceFlow"):
            # Some tools write a flow beside the subprocess that it is drawn in.
            ends = (document.find(flow.get(end)) for end in ("sourceRef", "targetRef"))
            inside = next((end for end in ends if end is not None and end.tag in _NODE_TAGS), flow)
            self.flows[inside.getparent()].append(flow)
        for element in document.root.iter(*(BPMN + tag for tag in _CHOREOGRAPHY)):
            reason = f"A <{local_name(element)}> cannot be run. Draw it as tasks in pools."
            report.findings.fault(element.get("id", ""), element.sourceline, reason)


class ProcessReader:
    """Reads the scopes of one specification."""

    def __init__(self, document: Document, index: FileIndex, report: Report) -> None:
        self._document, self._index, self._report = document, index, report
        self._names = Names()
        self._scopes: dict[Element, Scope] = {}
        self._unread: list[tuple[Element, Scope, str]] = []
        self._nodes: dict[Element, Node] = {}
        self._loose_ends = 0

    def read(self, process: Element) -> Scope:
        top = self._scope(process, False, name_of(self._document.pools.get(process)))
        for container, scope, role in self._unread:  # grows as it is read
            self._read_scope(container, scope, role)
        return top

    def _scope(self, container: Element, executable: bool, role: str) -> Scope:
        if container not in self._scopes:
            own = container.get("id", "").strip() or "process"
            is_process = local_name(container) == "process"
            self._scopes[container] = Scope(
                id=self._names.take(own) if is_process else self._names.part(own, "net"),
                name=name_of(self._document.pools.get(container)) or name_of(container),
                line=container.sourceline or 0,
                executable=executable or is_true(container, "isExecutable"),
                names=self._names,
                report=self._report,
            )
            self._unread.append((container, self._scopes[container], role))
        return self._scopes[container]

    def _read_scope(self, container: Element, scope: Scope, role: str) -> None:
        elements = node_elements(container)
        plane = self._document.plane_of(elements)
        for element in elements:
            self._read_node(element, scope, self._index.lanes.get(element, role), plane)
        for element in container.iterchildren(BPMN + "boundaryEvent"):
            self._attach(self._nodes[element], element)
        places = {
            self._document.find(text_of(reference)): number
            for element in elements
            for number, reference in enumerate(element.iterchildren(BPMN + "outgoing"))
        }
        flows = self._index.flows.get(container, ())
        for flow in sorted(flows, key=lambda flow: places.get(flow, len(places))):
            self._read_flow(flow, scope, plane)

    def _read_node(self, element: Element, scope: Scope, role: str, plane: Element | None) -> None:
        tag, own = local_name(element), element.get("id", "").strip()
        box = self._document.box(element, plane)
        node = self._nodes[element] = scope.adopt(
            Node(
                id=self._names.take(own or tag),
                scope=scope,
                line=element.sourceline or 0,
                name=name_of(element),
                documentation=documentation_of(element),
                tag=tag,
                element=element,
                in_lane=element in self._index.lanes,
                centre=box.centre if box else None,
                resourcing=Resourcing(system_offers=True, roles=(role,)) if role else None,
            )
        )
        first = self._document.find(own)
        if first is not None and first is not element and first.tag in _NODE_TAGS:
            self._report.fault(node, f"has the id of the element at line {first.sourceline}")
        elif own and node.id != own:
            self._report.note(node, f'has this id in place of "{own[:200]}"')
        if tag in GATEWAYS:
            node.join = node.split = GATEWAYS[tag]
        elif tag in EVENTS:
            self._read_trigger(node, element)
        elif is_true(element, "triggeredByEvent"):
            advice = "Put the work that it watches into a subprocess, with a boundary event"
            self._report.fault(node, f"is an event subprocess, which cannot be run. {advice}")
        elif tag in SUBPROCESSES or tag == "callActivity":
            body = called_process(self._document, element) if tag == "callActivity" else element
            if body is not None and node_elements(body):
                node.kind, node.body = Kind.SUBNET, self._scope(body, scope.executable, role)
                node.body.callers.append(node)

    def _read_trigger(self, node: Node, element: Element) -> None:
        references = map(text_of, element.iterchildren(BPMN + "eventDefinitionRef"))
        definitions = [
            one
            for one in (*element, *map(self._document.find, references))
            if one is not None and local_name(one).endswith("EventDefinition")
        ]
        triggers = {local_name(one).removesuffix("EventDefinition") for one in definitions}
        if len(triggers) > 1 or len({tuple(one.items()[1:]) for one in definitions}) > 1:
            node.trigger = "multiple"
        elif definitions:
            node.trigger, node.definition = triggers.pop(), definitions[0]

    def _attach(self, event: Node, element: Element) -> None:
        host = self._node(element.get("attachedToRef"))
        if host is None or host.scope is not event.scope or host.tag not in ACTIVITIES:
            self._report.fault(event, "is attached to no activity. Drop it on the edge of one")
            return
        event.host, event.interrupts = host, is_true(element, "cancelActivity", True)
        host.boundaries.append(event)

    def _node(self, reference: str | None) -> Node | None:
        element = self._document.find(reference)
        return None if element is None else self._nodes.get(element)

    def _read_flow(self, flow: Element, scope: Scope, plane: Element | None) -> None:
        waypoints, line = self._document.waypoints(flow, plane), flow.sourceline or 0
        own, label = flow.get("id", ""), name_of(flow)
        title = f'The sequence flow "{label[:60]}" ({own})' if label else f"The sequence flow {own}"
        ends: list[Node | None] = []
        for attribute, place in ("sourceRef", 0), ("targetRef", -1):
            element = self._document.find(flow.get(attribute))
            node = self._node(flow.get(attribute))
            if element is not None and element.tag in _NODE_TAGS:
                if node is None or node.scope is not scope:
                    other = name_of(element) or element.get("id")
                    reason = (
                        f'{title} leads to "{other:.60}" in another pool or subprocess. Use a '
                        "message flow between pools, and end a flow at a subprocess's edge."
                    )
                    return self._report.findings.fault(own, line, reason)
            elif waypoints and (node := self._touched(waypoints[place], scope, plane, ends)):
                decision = f"{title} is not attached to the {node.title}, but touches it"
                self._report.notes[line, f"{decision}, so they are joined."] = None
            ends.append(node)
        source, target = ends
        if source is None and target is None:
            self._report.notes[line, f"{title} touches nothing, and is left out."] = None
        elif source is None or target is None:
            known = source or target
            assert known
            loose = (
                "comes from the {} and leads nowhere" if source else "leads to the {} from nowhere"
            )
            reason = f"{title} {loose.format(known.title)}. Attach its loose end, or delete it."
            self._report.findings.fault(own, line, reason)
        elif target.tag == "boundaryEvent":
            reason = f"{title} leads into the {target.title}. Lead it to the activity instead."
            self._report.findings.fault(own, line, reason)
        else:
            arrow = connect(source, target)
            arrow.name, arrow.line, arrow.waypoints, arrow.element = label, line, waypoints, flow
            assert source.element is not None
            arrow.default = self._document.find(source.element.get("default")) is flow
            if (condition := child(flow, "conditionExpression")) is not None:
                arrow.condition = text_of(condition)

    def _touched(
        self, point: Point, scope: Scope, plane: Element | None, other_end: list[Node | None]
    ) -> Node | None:
        self._loose_ends += 1
        if self._loose_ends > _MOST_LOOSE_ENDS:
            return None
        distances = {
            node: box.distance(point)
            for node in scope.nodes
            if node not in other_end and (box := self._document.box(node.element, plane))
        }
        nearest = min(distances, key=distances.__getitem__, default=None)
        return nearest if nearest and distances[nearest] <= _TOUCHING else None
