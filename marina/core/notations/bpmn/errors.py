"""Routes errors and escalations from where they are thrown to the boundary event that catches."""

from marina.core.graphs import reachable
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.document import name_of
from marina.core.notations.bpmn.graph import Kind, Node, add_after, nodes_of, wrap
from marina.core.notations.bpmn.messages import confirm, conversation_key, use_codelet

ANY = "*"
_ESCALATION = "escalation "


def _code(translation: Translation, event: Node) -> str:
    """Empty for an event that names none."""
    assert event.definition is not None
    found = translation.document.find(event.definition.get(f"{event.trigger}Ref"))
    if found is None:
        return ""
    code = found.get(f"{event.trigger}Code", "").strip() or name_of(found) or found.get("id", "")
    return " ".join(code.replace(",", " ").split())[:150]


def _thrown_name(translation: Translation, event: Node) -> str:
    code = _code(translation, event)
    return f"{_ESCALATION}{code}".strip() if event.trigger == "escalation" else code or "error"


def _catchers(translation: Translation, thrower: Node) -> list[Node]:
    """The nearest boundary event that fits, for each way in which its scope is called."""
    code, found = _code(translation, thrower), []

    def outward(caller: Node) -> list[Node]:
        events = [event for event in caller.boundaries if event.trigger == thrower.trigger]
        fitting = [one for one in events if _code(translation, one) == code]
        fitting += [one for one in events if not (code and _code(translation, one))]
        found.extend(fitting[:1])
        return [] if fitting else caller.scope.callers

    reachable(thrower.scope.callers, outward)
    return found


def throw_error(translation: Translation, node: Node) -> None:
    name, catchers = _thrown_name(translation, node), _catchers(translation, node)
    if not catchers:
        node.terminates = node.trigger == "error" and not node.outgoing
        effect = "ends all work of its process" if node.terminates else "has no effect"
        translation.report.note(node, f"throws what nothing in this file catches, and {effect}")
    elif node.trigger == "error" or catchers[0].interrupts:
        use_codelet(node, "Throw", error=name, message=node.name or name)
        for event in catchers:
            event.catches = sorted({*event.catches, name})
    else:
        _escalate(translation, node, catchers)


def _escalate(translation: Translation, node: Node, catchers: list[Node]) -> None:
    """The case sends itself a message. It awaits an answer, lest its subprocess end first."""

    def exchange(step: Node, codelet: str, message: str) -> None:
        use_codelet(step, codelet, message=message)
        step.settings["key"] = conversation_key(translation, step)

    name = f"{translation.top.id[:90]}.{catchers[0].id[:90]}"
    exchange(node, "Send", name)
    exchange(add_after(node, "wait"), "Receive", f"{name}.caught")
    for event in catchers:
        if event.kind is Kind.EMPTY:
            exchange(event, "Receive", name)
            exchange(add_after(event, "answer"), "Send", f"{name}.caught")


def catch_errors(translation: Translation, nodes: list[Node]) -> None:
    for event in nodes:
        catching = event.tag in ("boundaryEvent", "intermediateCatchEvent")
        if not catching or event.trigger not in ("error", "escalation") or event.codelet:
            continue
        host = event.host
        if host and event.trigger == "error":
            event.interrupts = True
            inside = nodes_of(host.body) if host.body else [host]
            if any(node.kind is Kind.WORKER for node in inside):
                event.catches = sorted({*event.catches, _code(translation, event) or ANY})
        if not event.catches:
            confirm(translation, event, "catches what nothing in this file throws")
        elif host and host.tag == "callActivity" and host.body:
            wrap(host, "call")  # what is caught is written on the subnet, which others may call


def declare_catches(translation: Translation) -> None:
    for host in nodes_of(translation.top):
        if names := sorted({name for event in host.boundaries for name in event.catches}):
            variable = translation.variables.add_private(f"{host.id} error")
            host.attributes |= {
                "catches": ANY if ANY in names else ", ".join(names),
                "errorVariable": variable,
            }
            host.needs.add(variable)
            if host.body:
                host.body.attributes |= host.attributes
