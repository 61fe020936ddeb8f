"""Warns of each kind of thing in a file that Marina does not carry out, and says where it is."""

import re
from collections import defaultdict
from collections.abc import Iterator

from marina.core.documents import Element
from marina.core.expressions.service_calls import cost_calls
from marina.core.model import ALLOCATORS, Specification, Task
from marina.core.reader.elements import YAWL, attribute, line_of, raw_text
from marina.core.reader.findings import Findings
from marina.core.secret_references import MARK

_PLACES_NAMED = 10
_ELEMENTS = {
    "enablementMappings": "Enablement mappings are never run",
    "enablementParam": "Enablement parameters get no value",
    "isCutThroughParam": "<isCutThroughParam> is ignored, so the value needs its mappings",
    "importedNet": "An <importedNet> is not read",
    "wsdlLocation": "No web service is called for a <wsdlLocation>; the task's service must do so",
    "validFrom": "<validFrom> does not keep cases from being launched",
    "validUntil": "<validUntil> does not keep cases from being launched",
    "customForm": "The portal shows a generated form in place of a custom form",
    "secondary": "The portal lists secondary resources with the work, but does not reserve them",
    "externalDataGateway": "An external data gateway cannot be run, so no case can be launched"
    " except on an attached YAWL engine",
}
_SECRET_IN_DATA = (
    "${secret:…} in a mapping, or in an initial or default value, stays text."
    " Name the secret in the attribute url, headers or body of an Http task"
)
# Extended attributes for the look of a form.
_LOOKS = re.compile(r"(page-)?background-.*|(header-)?font(-.*)?|(image|line)-.*|justify")
_OWNERS = (YAWL + "task", YAWL + "decomposition")

Ignored = tuple[str, str, int]  # what happens instead, the task or decomposition, and the line


def warn_of_ignored(element: Element, spec: Specification, findings: Findings) -> None:
    """Warns of what Marina will not carry out: once for each kind, so that none is crowded out."""
    found = [*_in_elements(element), *_in_attributes(spec), *_secrets_in_data(spec)]
    for task in (task for net in spec.nets.values() for task in net.tasks.values()):
        found += ((what, task.id, task.line) for what in _in_task(task))
    places: dict[str, dict[str, int]] = defaultdict(dict)
    for what, owner, line in found:
        places[what].setdefault(owner or spec.uri, line)
    for what, lines in places.items():
        named = ", ".join(f'"{owner}"' for owner in list(lines)[:_PLACES_NAMED])
        more = f" and {len(lines) - _PLACES_NAMED} more" if len(lines) > _PLACES_NAMED else ""
        findings.warn(min(lines.values()), f"{what}. See {named}{more}.")


def _in_elements(specification: Element) -> Iterator[Ignored]:
    for element in specification.iter(*(YAWL + name for name in (*_ELEMENTS, "logPredicate"))):
        name = str(element.tag).removeprefix(YAWL)
        owner = attribute(next(element.iterancestors(*_OWNERS), None), "id")
        if name == "logPredicate":
            if "${expression:" in raw_text(element, "start") + raw_text(element, "completion"):
                yield 'A query in a log predicate is logged as "n/a"', owner, line_of(element)
        elif len(element) or raw_text(element).strip() or name == "isCutThroughParam":
            yield _ELEMENTS[name], owner, line_of(element)


def _in_attributes(spec: Specification) -> Iterator[Ignored]:
    declared = [
        *((owner, owner.attributes) for owner in spec.gateways.values()),
        *((owner, variable.attributes) for owner, variable in spec.declared_variables()),
    ]
    for owner, attributes in declared:
        if any(map(_LOOKS.fullmatch, attributes)):
            yield "The portal's forms ignore fonts, colours, lines and images", owner.id, owner.line


def _secrets_in_data(spec: Specification) -> Iterator[Ignored]:
    for owner, variable in spec.declared_variables():
        if MARK in f"{variable.initial_value} {variable.default_value}":
            yield _SECRET_IN_DATA, owner.id, variable.line
    for task in (task for net in spec.nets.values() for task in net.tasks.values()):
        for mapping in (*task.input_mappings, *task.output_mappings):
            # A query writes a brace twice in an element's text.
            if MARK in mapping.query.text.replace("{{", "{"):
                yield _SECRET_IN_DATA, task.id, mapping.query.line


def _in_task(task: Task) -> Iterator[str]:
    for flow in task.flows:
        for call in cost_calls(flow.predicate.text) if flow.predicate else ():
            yield f"With no cost service, a case that comes to {call}() stops with an incident"
    if configuration := task.configuration:
        settings = {port.value for port in (*configuration.join, *configuration.split)}
        if settings & {"blocked", "hidden"} or configuration.cancellation == "blocked":
            yield "Blocked and hidden ports take effect only in a configured copy of the model"
    if (resourcing := task.resourcing) is None:
        return
    for rule in resourcing.unknown:
        yield f"The portal cannot apply {rule}, and leaves the work to an administrator"
    allocator = resourcing.allocator
    if resourcing.system_allocates and allocator and allocator.name not in ALLOCATORS:
        yield f"The portal cannot allocate by {allocator.name}, and only offers the work"
