"""Edits one net of the file. All that the choices do not touch stays as its author wrote it."""

from collections.abc import Iterable, Mapping
from copy import deepcopy

from lxml import etree

from marina.analysis.configuring.options import Options, neighbours_before
from marina.analysis.configuring.splits import settled_split
from marina.core.documents import Element, local_name
from marina.core.model import Flow, Gate, Net, Task
from marina.core.reader.elements import YAWL, attribute, child, children, required

_CANCELLING = ("removesTokens", "removesTokensFromFlow")
_ROUTING = ("name", "documentation", "flowsInto", "join", "split", *_CANCELLING)


def remove(elements: Iterable[Element]) -> None:
    for element in list(elements):
        parent = element.getparent()
        if parent is not None:
            parent.remove(element)


def _named(parent: Element, *names: str) -> list[Element]:
    return [element for name in names for element in children(parent, name)]


def _target(flow: Element) -> str:
    return attribute(required(flow, "nextElementRef"), "id")


def _ends(cancelled_flow: Element) -> tuple[Element, Element]:
    return required(cancelled_flow, "flowSource"), required(cancelled_flow, "flowDestination")


class NetRewriter:
    """Edits the XML of `net` to match `left`, which is what `pruning` has left of it."""

    def __init__(self, written: Element, net: Net, left: Net) -> None:
        self._net, self._left = net, left
        self._parent = required(written, "processControlElements")
        self._elements = {attribute(element, "id"): element for element in self._parent}
        self.hidden: list[str] = []  # by every way in that is left
        self.bypassed: list[str] = []  # by some
        self.flows = {(t.id, flow.target) for t in left.tasks.values() for flow in t.flows} | {
            (condition.id, name)
            for condition in left.conditions.values()
            for name in condition.consumers
        }

    def apply(self, options: Mapping[str, Options]) -> None:
        kept = self._left.tasks.keys() | self._left.conditions.keys()
        remove(element for name, element in self._elements.items() if name not in kept)
        for name, element in self._elements.items():
            remove(
                f for f in children(element, "flowsInto") if (name, _target(f)) not in self.flows
            )
            remove(e for e in children(element, "removesTokens") if attribute(e, "id") not in kept)
            remove(
                cancelled
                for cancelled in children(element, "removesTokensFromFlow")
                if tuple(attribute(end, "id") for end in _ends(cancelled)) not in self.flows
            )
        for task in self._left.tasks.values():
            self._set_split(task, options.get(task.id))
        for name in filter(self._left.tasks.__contains__, options):
            self._set_options(self._elements[name], options[name])
        for name in filter(self._left.tasks.__contains__, options):
            self._hide(self._left.tasks[name], options[name])

    def _set_split(self, task: Task, options: Options | None) -> None:
        narrowed = options and any(port.setting == "blocked" for port in options.split)
        if len(task.flows) == len(self._net.tasks[task.id].flows) and not narrowed:
            return
        element = self._elements[task.id]
        gate, flows = settled_split(task, options)
        required(element, "split").set("code", gate)
        by_target = {flow.target: flow for flow in flows}
        for written in children(element, "flowsInto"):
            _write_choice(written, by_target[_target(written)])

    def _set_options(self, element: Element, options: Options) -> None:
        remove(_named(element, "configuration", "defaultConfiguration"))
        if options.cancellation == "blocked":
            remove(_named(element, *_CANCELLING))
        if options.instances:
            for bound in ("minimum", "maximum", "threshold"):
                if number := getattr(options.instances, bound):
                    required(element, bound).text = str(number)
            mode = "static" if options.instances.static else "dynamic"
            required(element, "creationMode").set("code", mode)

    def _hide(self, task: Task, options: Options) -> None:
        sources = set(neighbours_before(self._net, task))
        hidden = {end for port in options.join if port.setting == "hidden" for end in port.elements}
        if sources <= hidden:
            _empty(self._elements[task.id])
            self.hidden.append(task.id)
        elif sources & hidden:
            self._bypass(task, sources & hidden)
            self.bypassed.append(task.id)

    def _bypass(self, task: Task, sources: set[str]) -> None:
        """Lets hidden flows bypass a task, by a new empty task that takes over its split."""
        element, name = self._elements[task.id], f"{task.id}_done"
        while name in self._elements:
            name += "_"
        after = self._elements[name] = deepcopy(element)
        _empty(after)
        remove(_named(after, "name", "documentation"))
        after.set("id", name)
        element.addnext(after)
        first, *others = children(element, "flowsInto")
        remove([*others, *_named(element, *_CANCELLING)])
        _write_choice(first, Flow(condition="", target=name))
        required(first, "nextElementRef").set("id", name)
        required(element, "split").set("code", Gate.AND)
        sources = sources | {f"{source}_done" for source in sources if source in self.bypassed}
        for source in sources:
            for flow in children(self._elements.get(source), "flowsInto"):
                if _target(flow) == task.id:
                    required(flow, "nextElementRef").set("id", name)
        for start, end in map(_ends, self._parent.iter(YAWL + "removesTokensFromFlow")):
            if attribute(end, "id") == task.id and attribute(start, "id") in sources:
                end.set("id", name)
            if attribute(start, "id") == task.id:
                start.set("id", name)


def _empty(task: Element) -> None:
    remove(part for part in task if local_name(part) not in _ROUTING)
    for name in [name for name in task.attrib if name != "id"]:
        del task.attrib[name]


def _write_choice(written: Element, flow: Flow) -> None:
    remove(_named(written, "predicate", "isDefaultFlow"))
    parts = []
    if flow.predicate:
        ordering = {} if flow.ordering is None else {"ordering": str(flow.ordering)}
        parts.append(etree.Element(YAWL + "predicate", ordering))
        parts[0].text = flow.predicate.text
    if flow.default:
        parts.append(etree.Element(YAWL + "isDefaultFlow"))
    for part in reversed(parts):
        required(written, "nextElementRef").addnext(part)


def tidy_layout(layout: Element | None, left: Net, rewriting: NetRewriter) -> None:
    """Removes what was pruned from the layout.

    A net with a new task is laid out anew, by the editor as by Marina.
    """
    for specification in children(layout, "specification"):
        for net in list(children(specification, "net")):
            if attribute(net, "id") != left.id:
                continue
            kept = left.tasks.keys() | left.conditions.keys()
            remove(e for e in _named(net, "vertex", "container") if attribute(e, "id") not in kept)
            remove(
                flow
                for flow in children(net, "flow")
                if (attribute(flow, "source"), attribute(flow, "target")) not in rewriting.flows
            )
            remove([net] if rewriting.bypassed else [])


def remove_familiar_rules(specification: Element, gone: set[str]) -> None:
    """Removes "retain familiar" rules that name a hidden task, so the usual people get the work."""
    familiar = specification.iter(YAWL + "familiarParticipant")
    remove(element for element in familiar if attribute(element, "taskID") in gone)


def set_version(specification: Element, version: str) -> None:
    data = child(specification, "metaData")
    if data is None:
        data = etree.Element(YAWL + "metaData")
        required(specification, "decomposition").addprevious(data)
    element = child(data, "version")
    if element is None:
        element = etree.Element(YAWL + "version")
        later = _named(data, "status", "persistent", "identifier")
        data.insert(data.index(later[0]) if later else len(data), element)
    element.text = version
