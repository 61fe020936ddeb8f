"""Sends and receives messages and signals, with the codelets `Send` and `Receive`."""

from marina.core.documents import Element, local_name
from marina.core.model import Gate
from marina.core.notations.bpmn import camunda
from marina.core.notations.bpmn.activities import give_to_worker
from marina.core.notations.bpmn.collaboration import process_of
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.document import name_of
from marina.core.notations.bpmn.expressions import path_query
from marina.core.notations.bpmn.graph import (
    Field,
    Kind,
    Node,
    add_after,
    add_before,
    add_twin,
    connect,
    nodes_of,
    wrap,
)

CONVERSATION = "conversation"  # the key that the cases of one collaboration share
_KEY = f"{path_query((CONVERSATION,))}/text()"
_CASE = "caseID"  # an output of the codelet ItemMetaData


def use_codelet(node: Node, codelet: str, **attributes: str) -> Node:
    node.kind, node.codelet, node.attributes = Kind.CODELET, codelet, attributes
    node.fields, node.shows = {}, []
    return node


def conversation_key(translation: Translation, node: Node) -> str:
    """A case that is launched without one uses its own number."""
    if CONVERSATION not in translation.variables.reserved:
        translation.variables.reserved.add(CONVERSATION)
        datum = translation.variables.declare((CONVERSATION,), "string")
        datum.label = "Conversation (the same for the cases that exchange messages)"
        _use_own_number_unless_given(translation)
    node.needs.add(CONVERSATION)
    return _KEY


def _use_own_number_unless_given(translation: Translation) -> None:
    assert translation.top.start
    known = add_before(translation.top.start, "keyed")
    check = add_before(known, "key")
    check.split, check.outgoing[0].predicate = Gate.XOR, f"exists({_KEY})"
    check.needs.add(CONVERSATION)
    lookup = check.scope.add(check, "number", name="Look up the case's number")
    use_codelet(lookup, "ItemMetaData")
    lookup.fields[_CASE] = Field(into=CONVERSATION, prefilled=False, required=True, default="0")
    if _CASE not in translation.variables:
        translation.variables.at((_CASE,)).private = True
    connect(check, lookup, default=True)
    connect(lookup, known)


def _key(translation: Translation, node: Node, target: Element) -> str:
    """The query for the key of a message to `target`. Empty for the case's reference."""
    collaboration = translation.collaboration
    if text := camunda.setting(collaboration.message(target), "subscription", "correlationKey"):
        if query := translation.query(node, text, ""):
            return query
        reason = f'has the correlation key "{text[:60]}", which is too complex. Use one variable'
        translation.report.fault(node, reason)
    if target not in collaboration.senders:
        return ""
    key = conversation_key(translation, node)
    pools = {process_of(one) for one in (target, *collaboration.senders[target])}
    if not any(map(collaboration.is_launched, pools)):
        translation.variables[CONVERSATION].at_launch = True
    return key


def send(translation: Translation, node: Node) -> None:
    """For a node from which message flows leave. A task sends when it is done."""
    assert node.element is not None
    last = node
    for target in translation.collaboration.targets[node.element]:
        if node.kind is not Kind.EMPTY or node.tag.endswith("Gateway"):
            last = add_after(last, "send", name=f"Send: {name_of(target) or node.name}")
        name = translation.collaboration.message_name(target)
        use_codelet(last, "Send", message=name)
        last.settings["key"] = _key(translation, last, target)
        if local_name(target) == "startEvent":
            last.settings[CONVERSATION] = conversation_key(translation, last)
        translation.report.note(node, f'sends the message "{name}"')


def throw_message(translation: Translation, node: Node) -> None:
    assert node.element is not None
    if camunda.is_implemented(node):
        give_to_worker(translation, node)
    elif translation.sends(node):
        return
    elif node.scope.executable and (name := translation.collaboration.message_name(node.element)):
        use_codelet(node, "Send", message=name)
        if key := _key(translation, node, node.element):
            node.settings["key"] = key
        translation.report.note(node, f'sends the message "{name}"')
    else:
        confirm(translation, node, "sends its message to nothing in this file that waits for it")


def receive(translation: Translation, node: Node) -> None:
    assert node.element is not None
    name = translation.collaboration.message_name(node.element)
    if not name:
        return confirm(translation, node, "waits for a message that has no name and no sender")
    receiver = _receiver(translation, node, name, "message")
    receiver.takes_data = node.element not in translation.collaboration.senders
    if key := _key(translation, receiver, node.element):
        receiver.settings["key"] = key


def hold_up_tasks(translation: Translation) -> None:
    """Puts a wait before each task that a message flow leads to.

    A person may confirm it, because the sender's pool may not be run at all.
    """
    collaboration = translation.collaboration
    for node in list(nodes_of(translation.top)):
        if node.element is not None and collaboration.holds_up(node.element):
            name = collaboration.message_name(node.element)
            wait = add_before(node, "message", Kind.PERSON, f"Message for: {node.name or node.id}")
            receiver = use_codelet(add_twin(wait), "Receive", message=name)
            receiver.settings["key"] = _key(translation, receiver, node.element)
            note = f'waits for the message "{name}", or for a person to confirm it'
            translation.report.note(node, note)


def _receiver(translation: Translation, node: Node, name: str, what: str) -> Node:
    """A sketch must run before anything sends to it, so there a person may confirm instead."""
    if node.scope.executable:
        translation.report.note(node, f'waits for the {what} "{name}"')
        return use_codelet(node, "Receive", message=name)
    translation.report.note(node, f'waits for the {what} "{name}", or for a person to confirm it')
    if node.boundaries:
        wrap(node, "wait")
    node.kind = Kind.PERSON
    return use_codelet(add_twin(node), "Receive", message=name)


def throw_signal(translation: Translation, node: Node) -> None:
    if name := _signal_name(translation, node):
        use_codelet(node, "Send", message=name, broadcast="true")
        translation.report.note(node, f'sends the message "{name}" to all who wait for it')
    else:
        confirm(translation, node, "throws a signal that has no name")


def catch_signal(translation: Translation, node: Node) -> None:
    assert node.definition is not None
    name = _signal_name(translation, node)
    if name and (
        node.definition.get("signalRef") or name in translation.collaboration.signals_thrown
    ):
        _receiver(translation, node, name, "signal")
    else:
        confirm(translation, node, "waits for a signal that nothing specifies")


def _signal_name(translation: Translation, node: Node) -> str:
    assert node.definition is not None and node.element is not None
    return translation.collaboration.signal_name(node.definition, node.element)


def launch_by(translation: Translation, start: Node) -> bool:
    """Whether a message or signal of a known name starts the process."""
    assert start.element is not None
    is_signal = start.trigger == "signal"
    collaboration = translation.collaboration
    if is_signal:
        name = _signal_name(translation, start)
    else:
        name = collaboration.message_name(start.element)
    if not name or "startMessage" in start.scope.attributes:
        return False
    start.scope.attributes["startMessage"] = name
    if start.element in collaboration.senders:
        conversation_key(translation, start)
    translation.report.note(start, f'launches a case on the message "{name}"')
    return True


def confirm(translation: Translation, node: Node, why: str) -> None:
    node.kind = Kind.PERSON
    translation.report.note(node, f"{why}, so a person confirms it")
