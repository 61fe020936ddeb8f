"""A BPMN process as a graph. The reader rewrites it until each node is one YAWL task."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from marina.core.documents import Element
from marina.core.graphs import reachable
from marina.core.model import Gate, Point, Resourcing, Timer
from marina.core.reader.findings import Findings
from marina.core.refusals import Cause, Refusal

MOST_NODES = 20_000
PART = "__"  # between an element's id and the role of a node that is added for it
NET = "\0"  # stands in a query for the id of its net

_LETTERS = "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0391-\u03c9\u0400-\u04ff\u3041-\ud7a3"
_NOT_IN_NAME = re.compile(f"[^{_LETTERS}0-9.-]+")
_LONGEST_ID = 200


class Kind(Enum):
    EMPTY = auto()
    RACE = auto()  # the first of its successors to happen wins
    ASSIGN = auto()
    PERSON = auto()
    WORKER = auto()
    CODELET = auto()
    TIMER = auto()
    SUBNET = auto()


@dataclass(slots=True, kw_only=True)
class Field:
    """A variable that a task gives."""

    label: str = ""
    required: bool = False
    prefilled: bool = True
    default: str | None = None
    limits: dict[str, str] = field(default_factory=dict)  # as the forms' extended attributes
    into: str = ""  # another variable that takes the value
    shared: bool = False  # a parallel task may give it instead, so leaving it out changes nothing


@dataclass(slots=True, kw_only=True)
class Each:
    """The parallel instances of a subnet."""

    source: str  # a query for an element with one child for each instance
    parameter: str
    threshold: int = 0
    result: str = ""  # the variable of an instance that `results` collects
    results: str = ""


@dataclass(eq=False, slots=True)
class Arrow:
    """A sequence flow. One into a boundary event makes that event wait again."""

    source: "Node"
    target: "Node"
    name: str = ""
    line: int = 0
    condition: str | None = None  # as the file has it
    predicate: str = ""
    default: bool = False
    waypoints: tuple[Point, ...] = ()
    element: Element | None = None


@dataclass(eq=False, slots=True, kw_only=True)
class Node:
    id: str
    scope: "Scope"
    line: int
    name: str = ""
    documentation: str = ""
    tag: str = ""  # of its BPMN element; empty for an added node
    element: Element | None = None
    trigger: str = ""  # of an event, such as "timer"
    definition: Element | None = None
    centre: Point | None = None
    kind: Kind = Kind.EMPTY
    join: Gate = Gate.XOR
    split: Gate = Gate.AND
    incoming: list[Arrow] = field(default_factory=list)
    outgoing: list[Arrow] = field(default_factory=list)
    host: "Node | None" = None  # of a boundary event
    boundaries: "list[Node]" = field(default_factory=list)
    interrupts: bool = True
    deferred: bool = False  # a boundary event that waits only once a flow has come to it
    catches: list[str] = field(default_factory=list)  # errors that it takes from its host
    twin: "Node | None" = None  # the event that this one is another way to trigger
    has_twin: bool = False
    watches: str = ""  # a predicate that must hold for it to fire
    updates: "Node | None" = None  # whose `watches` it evaluates
    corrects: bool = False  # the data on which no condition of a gateway holds
    takes_data: bool = False  # from a message that comes from outside the file
    in_lane: bool = False
    terminates: bool = False
    body: "Scope | None" = None
    each: Each | None = None
    timer: Timer | None = None
    codelet: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    resourcing: Resourcing | None = None
    needs: set[str] = field(default_factory=set)  # the variables that its queries read
    shows: list[str] = field(default_factory=list)
    shows_too: list[str] = field(default_factory=list)  # in all tasks within it
    settings: dict[str, str] = field(default_factory=dict)  # further inputs, by their queries
    fields: dict[str, Field] = field(default_factory=dict)
    assigns: dict[str, str] = field(default_factory=dict)  # variables, by their queries

    @property
    def title(self) -> str:
        """How a message calls it, such as `user task "Check" (Task_1)`."""
        kind = re.sub("[A-Z]", lambda letter: f" {letter[0].lower()}", self.tag) or "element"
        own = self.id if self.tag else self.id.rpartition(PART)[0]
        return f'{kind} "{self.name[:60]}" ({own})' if self.name else f"{kind} {own}"

    @property
    def successors(self) -> "list[Node]":
        return [*(arrow.target for arrow in self.outgoing), *self.boundaries]

    @property
    def predecessors(self) -> "list[Node]":
        return [*(arrow.source for arrow in self.incoming), *filter(None, [self.host])]


class Report:
    """The decisions and faults of one file's import."""

    def __init__(self) -> None:
        self.findings = Findings()
        self.notes: dict[tuple[int, str], None] = {}
        self._nodes = 0

    def note(self, node: Node, decision: str) -> None:
        self.notes[node.line, f"The {node.title} {decision}."] = None

    def fault(self, node: Node, reason: str) -> None:
        self.findings.fault(node.id, node.line, f"The {node.title} {reason}.")

    def count_node(self) -> None:
        self._nodes += 1
        if self._nodes > MOST_NODES:
            message = f"The file would take more than {MOST_NODES:,} tasks. Split it."
            raise Refusal(Cause.LIMIT, message)

    def take_notes(self) -> tuple[str, ...]:
        notes, self.notes = self.notes, {}
        return tuple(f"Line {line}: {text}" for line, text in sorted(notes, key=lambda n: n[0]))


class Names:
    """Hands out XML names that differ from each other."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._owners: dict[str, str] = {}

    def take(self, wanted: str) -> str:
        name = base = xml_name(wanted)
        while name in self._counts:
            self._counts[base] += 1
            name = f"{base}{self._counts[base]}"
        self._counts[name] = 1
        return name

    def part(self, owner: str, role: str) -> str:
        """The name of something that is added for an element."""
        owner = self._owners.get(owner, owner)
        name = self.take(f"{owner[: _LONGEST_ID - 20]}{PART}{role}")
        self._owners[name] = owner
        return name


def xml_name(text: str) -> str:
    name = _NOT_IN_NAME.sub("_", text.strip())[:_LONGEST_ID]
    return name if re.match(f"[{_LETTERS}]", name) else f"_{name}"


@dataclass(eq=False, slots=True, kw_only=True)
class Scope:
    """A process or subprocess, which becomes a net."""

    id: str
    name: str
    line: int
    executable: bool
    names: Names
    report: Report
    nodes: list[Node] = field(default_factory=list)
    start: Node | None = None
    callers: list[Node] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)

    def adopt(self, node: Node) -> Node:
        self.report.count_node()
        self.nodes.append(node)
        return node

    def add(self, owner: Node, role: str, kind: Kind = Kind.EMPTY, name: str = "") -> Node:
        return self.adopt(
            Node(
                id=self.names.part(owner.id, role),
                scope=self,
                line=owner.line,
                name=name,
                kind=kind,
                centre=owner.centre,
                resourcing=owner.resourcing,
            )
        )


def connect(source: Node, target: Node, predicate: str = "", default: bool = False) -> Arrow:
    arrow = Arrow(source, target, line=source.line, predicate=predicate, default=default)
    source.outgoing.append(arrow)
    target.incoming.append(arrow)
    return arrow


def redirect(arrow: Arrow, target: Node) -> None:
    arrow.target.incoming.remove(arrow)
    arrow.target = target
    target.incoming.append(arrow)


def add_after(node: Node, role: str, kind: Kind = Kind.EMPTY, name: str = "") -> Node:
    """The new node takes over the split."""
    added = node.scope.add(node, role, kind, name)
    added.outgoing, added.split, node.outgoing, node.split = node.outgoing, node.split, [], Gate.AND
    added.terminates, node.terminates = node.terminates, False
    for arrow in added.outgoing:
        arrow.source = added
    connect(node, added)
    return added


def add_before(node: Node, role: str, kind: Kind = Kind.EMPTY, name: str = "") -> Node:
    """The new node takes over the join."""
    added = node.scope.add(node, role, kind, name)
    added.incoming, added.join, node.incoming, node.join = node.incoming, node.join, [], Gate.XOR
    for arrow in added.incoming:
        arrow.target = added
    if node.scope.start is node:
        node.scope.start = added
    connect(added, node)
    return added


def add_twin(event: Node) -> Node:
    """A second way for an event to happen. Whichever is first goes on."""
    twin = event.scope.add(event, "auto", name=event.name)
    twin.twin, event.has_twin = event, True
    connect(twin, add_after(event, "then"))
    if event.host:
        twin.host, twin.interrupts = event.host, event.interrupts
        event.host.boundaries.append(twin)
    elif len(event.incoming) == 1 and event.incoming[0].source.kind is Kind.RACE:
        connect(event.incoming[0].source, twin)
    else:
        connect(add_before(event, "either", Kind.RACE), twin)
    return twin


def wrap(node: Node, role: str) -> Node:
    """Moves a node into a subnet of its own. The composite task in its place is returned."""
    outer = node.scope
    caller = outer.add(node, role, Kind.SUBNET, node.name)
    caller.body = node.scope = Scope(
        id=outer.names.part(node.id, "net"),
        name=node.name,
        line=node.line,
        executable=outer.executable,
        names=outer.names,
        report=outer.report,
        nodes=[node],
        start=node,
        callers=[caller],
    )
    outer.nodes.remove(node)
    if outer.start is node:
        outer.start = caller
    caller.incoming, caller.join, node.incoming, node.join = node.incoming, node.join, [], Gate.XOR
    caller.outgoing, caller.split, node.outgoing = node.outgoing, node.split, []
    caller.boundaries, node.boundaries, node.split = node.boundaries, [], Gate.AND
    for arrow in caller.incoming:
        arrow.target = caller
    for arrow in caller.outgoing:
        arrow.source = caller
    for event in caller.boundaries:
        event.host = caller
    return caller


def scopes_of(top: Scope) -> list[Scope]:
    """A scope and all that it contains or calls."""
    return reachable([top], lambda scope: (node.body for node in scope.nodes if node.body))


def nodes_of(top: Scope) -> Iterator[Node]:
    """Nodes that are added meanwhile are left out."""
    return iter([node for scope in scopes_of(top) for node in scope.nodes])
