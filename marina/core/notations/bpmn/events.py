"""Gives each event its meaning. One that nothing specifies is confirmed by a person."""

from marina.core.documents import Element
from marina.core.model import Timer
from marina.core.notations.bpmn import camunda, messages
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.document import child, text_of
from marina.core.notations.bpmn.errors import catch_errors, throw_error
from marina.core.notations.bpmn.expressions import is_code
from marina.core.notations.bpmn.graph import (
    Kind,
    Node,
    add_after,
    add_before,
    add_twin,
    connect,
    nodes_of,
)
from marina.core.notations.bpmn.messages import confirm
from marina.core.notations.bpmn.processes import EVENTS
from marina.core.notations.bpmn.timers import cycle_in, duration_in, duration_in_label, moment_in
from marina.core.times import has_zone, read_moment

_MOST_REPEATS = 400
_THROWING = ("endEvent", "intermediateThrowEvent")
_REFUSED = {
    "compensate": "is for compensation, which cannot be run. Draw the undoing as ordinary tasks",
    "cancel": "cancels a transaction, which cannot be run. Use an error event",
}
_UNNAMED = {
    "timer": "The time has come",
    "message": "Message",
    "signal": "Signal",
    "conditional": "The condition holds",
    "error": "Error",
    "escalation": "Escalation",
}


def read_events(translation: Translation) -> None:
    nodes = list(nodes_of(translation.top))
    for node in nodes:
        if node.trigger in _REFUSED:
            translation.report.fault(node, _REFUSED[node.trigger])
        elif node.tag in _THROWING:
            _throw(translation, node)
        elif node.tag == "startEvent":
            _start(translation, node)
        elif node.tag == "receiveTask":
            messages.receive(translation, node)
        elif node.tag in EVENTS and node.trigger not in ("link", "error", "escalation"):
            _catch(translation, node)
    catch_errors(translation, nodes)
    for node in nodes:
        if node.tag in EVENTS and node.kind is Kind.PERSON and not node.name:
            node.name = _UNNAMED.get(node.trigger, "Event")
        if (
            node.host
            and not node.interrupts
            and node.trigger in ("message", "signal", "escalation")
        ):
            _repeat(node)
        if translation.sends(node):
            messages.send(translation, node)
        elif node.element in translation.collaboration.unused and node.tag not in EVENTS:
            translation.report.note(node, "has a message flow, which neither starts nor delays it")
        if node.element is not None:
            camunda.read_mappings(translation, node)


def _throw(translation: Translation, node: Node) -> None:
    if node.trigger == "terminate":
        node.terminates = not node.outgoing
    elif node.trigger == "message":
        messages.throw_message(translation, node)
    elif node.trigger == "signal":
        messages.throw_signal(translation, node)
    elif node.trigger in ("error", "escalation"):
        throw_error(translation, node)
    elif node.trigger not in ("", "link"):
        confirm(translation, node, "does not say what it throws")


def _start(translation: Translation, node: Node) -> None:
    """Of several start events, the first to happen wins."""
    assert node.element is not None
    is_rival = any(arrow.source.kind is Kind.RACE for arrow in node.incoming)
    if is_rival:
        node.name = node.name or _UNNAMED.get(node.trigger, "Start")
        confirm(translation, node, "is one of several starts")
    elif node.incoming and node.incoming[0].source.tag and node.trigger:
        _catch(translation, node)  # drawn where an intermediate event belongs
    elif node.scope is translation.top:
        by_message = node.trigger in ("message", "signal", "")
        if not (by_message and messages.launch_by(translation, node)) and node.trigger:
            translation.report.note(
                node, "launches nothing by itself. Launch a case when it happens"
            )


def _catch(translation: Translation, node: Node) -> None:
    if node.trigger == "timer":
        _timer(translation, node)
    elif node.trigger == "message" or node.element in translation.collaboration.senders:
        messages.receive(translation, node)
    elif node.trigger == "signal":
        messages.catch_signal(translation, node)
    elif node.trigger == "conditional":
        _conditional(translation, node, node.definition)
    else:
        confirm(translation, node, "does not name one thing to wait for")


def _timer(translation: Translation, node: Node) -> None:
    texts = {
        tag: text_of(child(node.definition, tag))
        for tag in ("timeDuration", "timeDate", "timeCycle")
    }
    text = next(filter(None, texts.values()), "")
    duration, times = cycle_in(text) if texts["timeCycle"] else (duration_in(text), 1)
    if duration:
        node.timer = Timer(duration=duration)
    elif moment := moment_in(text):
        node.timer, times = Timer(expiry=read_moment(moment), local=not has_zone(moment)), 1
    elif is_code(text) and (variable := translation.variable(node, text, "string")):
        node.timer, times = Timer(variable=variable), 1
    elif duration := duration_in_label(node.name):
        return _labelled_timer(translation, node, duration)
    else:
        why = f'has the time "{text[:60]}", which cannot be read' if text else "names no time"
        return confirm(translation, node, why)
    node.kind = Kind.TIMER
    if node.interrupts:
        return
    if times is None:
        _repeat(node)
    elif times > 1:
        _repeat_timer(translation, node, times)


def _labelled_timer(translation: Translation, node: Node, duration: str) -> None:
    sooner = ", or until a person confirms it" if node.interrupts else ""
    translation.report.note(node, f"waits for {duration}, as its label says{sooner}")
    node.kind = Kind.PERSON
    timer = add_twin(node) if node.interrupts else node
    timer.kind, timer.timer = Kind.TIMER, Timer(duration=duration)


def _repeat(event: Node) -> None:
    """Makes a boundary event wait again whenever it has fired."""
    fired = event.outgoing[0].target if event.has_twin else event
    add_after(fired, "onward")
    connect(fired, event)


def _repeat_timer(translation: Translation, event: Node, times: int) -> None:
    """A chain of timers, in which the soundness checker can see that the number is bounded."""
    assert event.host
    if times > _MOST_REPEATS:
        reason = f"repeats more than {_MOST_REPEATS} times. Leave the number out, as in R/P1D"
        return translation.report.fault(event, reason)
    onward, previous = add_after(event, "onward"), event
    for _ in range(times - 1):
        later = event.scope.add(event, "again", Kind.TIMER, event.name)
        later.timer, later.host, later.interrupts = event.timer, event.host, False
        later.deferred = True
        event.host.boundaries.append(later)
        connect(previous, later)
        connect(later, onward)
        previous = later


def _conditional(translation: Translation, node: Node, definition: Element | None) -> None:
    text = text_of(child(definition, "condition"))
    expression = translation.condition(node, text, node.name)
    if expression is None or not expression.types:
        why = (
            f'has the condition "{text[:60]}", which cannot be read' if text else "has no condition"
        )
        return confirm(translation, node, why)
    node.kind = Kind.PERSON
    watcher = add_twin(node)
    watcher.watches, watcher.needs = expression.query, translation.variables.use(expression)
    translation.report.note(node, "waits until its condition holds, or a person confirms it")


def watch_conditions(translation: Translation) -> None:
    """A condition is evaluated when its event begins to wait, and after each task that sets it."""
    for watcher in [node for node in nodes_of(translation.top) if node.watches]:
        nodes = watcher.scope.nodes
        setters = [n for n in nodes if not watcher.needs.isdisjoint(translation.written_by(n))]
        waiting = watcher.host or watcher.incoming[0].source
        checks = [add_before(waiting, "check")]
        for setter in setters:
            check = add_after(setter, "check")
            add_after(check, "checked")
            checks.append(check)
        for check in checks:
            check.updates, check.needs = watcher, set(watcher.needs)
