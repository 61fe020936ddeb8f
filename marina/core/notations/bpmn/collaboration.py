"""Which pools become specifications, and which message flows join them."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise

from marina.core.documents import Element, local_name
from marina.core.graphs import reachable
from marina.core.notations.bpmn.document import BPMN, Document, child, is_true, name_of
from marina.core.notations.bpmn.graph import xml_name
from marina.core.notations.bpmn.processes import SUBPROCESSES, called_process, node_elements

_CATCHING = ("startEvent", "intermediateCatchEvent", "boundaryEvent")
_FOR_PEOPLE = ("task", "userTask", "manualTask")
_PLAIN_TASKS = (*_FOR_PEOPLE, "serviceTask", "scriptTask", "businessRuleTask", "sendTask")


def process_of(element: Element) -> Element | None:
    return next(element.iterancestors(BPMN + "process"), None)


def top_processes(document: Document) -> list[Element]:
    """Those with content, except the ones that are only there to be called."""
    drawn = [process for process in document.processes if node_elements(process)]
    called = {
        found
        for call in document.all("callActivity")
        if (found := called_process(document, call)) is not process_of(call)
    }
    talking = {
        process_of(end)
        for flow in document.all("messageFlow")
        if (end := document.find(flow.get("targetRef"))) is not None
    }
    return [one for one in drawn if one not in called or one in talking] or drawn[:1]


class Collaboration:
    """A message flow is carried out if it leads to an event or a task that can wait for it."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self.targets: dict[Element, list[Element]] = defaultdict(list)
        self.senders: dict[Element, list[Element]] = defaultdict(list)
        self.unused: dict[Element, None] = {}  # the ends of other message flows
        for flow in document.all("messageFlow"):
            source, target = (document.find(flow.get(end)) for end in ("sourceRef", "targetRef"))
            if source is not None and target is not None and self._joins(source, target):
                if target not in self.targets[source]:
                    self.targets[source].append(target)
                    self.senders[target].append(source)
            else:
                self.unused.update({end: None for end in (source, target) if end is not None})
        self.signals_thrown = {
            self.signal_name(one, parent)
            for one in document.all("signalEventDefinition")
            if (parent := one.getparent()) is not None and local_name(parent) not in _CATCHING
        }

    def _joins(self, source: Element, target: Element) -> bool:
        ours, theirs = process_of(source), process_of(target)
        if ours is None or theirs is None or ours is theirs or local_name(source) in _CATCHING:
            return False
        triggers = {local_name(one) for one in target if local_name(one).endswith("Definition")}
        catches = local_name(target) in _CATCHING and triggers <= {"messageEventDefinition"}
        if local_name(target) not in _PLAIN_TASKS:
            return catches or local_name(target) == "receiveTask"
        # Work that runs unattended must not stop for a pool that may be mere illustration.
        is_unattended = is_true(theirs, "isExecutable") and local_name(target) not in _FOR_PEOPLE
        if is_unattended and not is_true(ours, "isExecutable"):
            return False
        return source not in self._after(target)

    def _after(self, task: Element) -> set[Element]:
        """What may have to wait for this task. To wait for that in turn would deadlock."""
        return set(reachable([task], lambda element: self._following.get(element, ())))

    @cached_property
    def _following(self) -> dict[Element, list[Element]]:
        document, following = self._document, defaultdict(list)
        for flow in (*document.all("sequenceFlow"), *document.all("messageFlow")):
            source, target = (document.find(flow.get(end)) for end in ("sourceRef", "targetRef"))
            if source is not None and target is not None:
                following[source].append(target)
        for event in document.all("boundaryEvent"):
            if (host := document.find(event.get("attachedToRef"))) is not None:
                following[host].append(event)
        links = defaultdict(list)
        for link in document.all("linkEventDefinition"):
            if (owner := link.getparent()) is not None:
                links[name_of(link) or name_of(owner)].append(owner)
        for events in links.values():
            for event, other in pairwise([*events, events[0]]):
                following[event].append(other)
        for tag in (*SUBPROCESSES, "callActivity"):
            for caller in document.all(tag):
                body = called_process(document, caller) if tag == "callActivity" else caller
                for inner in () if body is None else node_elements(body):
                    following[caller].append(inner)
                    following[inner].append(caller)
        return following

    def holds_up(self, element: Element | None) -> bool:
        """Whether this is a task that waits for a message before its own work."""
        return (
            element is not None and element in self.senders and local_name(element) in _PLAIN_TASKS
        )

    def message(self, element: Element) -> Element | None:
        if self.holds_up(element):
            return None  # a send task's message is the one that it sends
        definition = child(element, "messageEventDefinition")
        return self._document.find(
            (element if definition is None else definition).get("messageRef")
        )

    def message_name(self, target: Element) -> str:
        """What a message to this element is called. Empty if it has no name and no sender."""
        name, process = name_of(self.message(target)), process_of(target)
        if name or process is None or target not in self.senders:
            return name[:200]
        return xml_name(f"{process.get('id', '')[:90]}.{target.get('id', '')}")

    def signal_name(self, definition: Element, event: Element) -> str:
        signal = self._document.find(definition.get("signalRef"))
        return (name_of(event) if signal is None else name_of(signal) or signal.get("id", ""))[:200]

    def is_launched(self, process: Element | None) -> bool:
        """Whether another pool's message starts it."""
        starts = [] if process is None else process.iterchildren(BPMN + "startEvent")
        return any(start in self.senders for start in starts)
