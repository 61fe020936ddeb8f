"""Reads what Camunda 7 and 8 add to a file, and what Activiti and Flowable call the same."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from marina.core.documents import Element, escape, local_name
from marina.core.expressions.atoms import string_literal
from marina.core.model import Resourcing
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.document import child, text_of
from marina.core.notations.bpmn.expressions import is_code, translate
from marina.core.notations.bpmn.graph import Field, Kind, Node, add_after, add_before, xml_name
from marina.core.notations.bpmn.timers import duration_in, moment_in

_VENDORS = re.compile(r"\{http://(?:camunda|activiti|flowable|operaton)\.org/(?!schema/modeler)")
_IMPLEMENTATIONS = ("class", "delegateExpression", "expression", "decisionRef", "type")
_FIELD_TYPES = {
    "long": "long",
    "boolean": "boolean",
    "checkbox": "boolean",
    "date": "date",
    "datetime": "date",
    "double": "decimal",
    "number": "decimal",
}
_FIELD_LIMITS = {
    "min": "minInclusive",
    "max": "maxInclusive",
    "minlength": "minLength",
    "maxlength": "maxLength",
}
_NOT_CARRIED_OUT = {
    "executionListener": "a listener",
    "taskListener": "a listener",
    "connector": "a connector",
    "in": "a mapping",
    "out": "a mapping",
    "field": "a field for its Java class",
}
_LITERALS = {"boolean": "true|false", "long": r"-?\d{1,18}", "decimal": r"-?\d+(\.\d+)?"}


def attribute(element: Element | None, name: str) -> str:
    for key, value in () if element is None else element.items():
        if key.endswith(f"}}{name}") and _VENDORS.match(key):
            return value.strip()
    return ""


def extensions(element: Element | None, name: str) -> Iterator[Element]:
    holder = child(element, "extensionElements")
    for one in () if holder is None else holder.iter(f"{{*}}{name}"):
        if _VENDORS.match(str(one.tag)):
            yield one


def setting(element: Element | None, extension: str, name: str) -> str:
    return next((one.get(name, "").strip() for one in extensions(element, extension)), "")


def topic_of(node: Node) -> str:
    owners = (node.element, node.definition)
    topics = (attribute(one, "topic") or setting(one, "taskDefinition", "type") for one in owners)
    return next(filter(None, topics), "")


def is_implemented(node: Node) -> bool:
    owners = (node.element, node.definition)
    named = any(attribute(one, name) for one in owners for name in _IMPLEMENTATIONS)
    return named or bool(topic_of(node) or setting(node.element, "calledDecision", "decisionId"))


def note_what_is_not_run(translation: Translation, node: Node) -> None:
    if child(node.element, "extensionElements") is not None:
        for name, what in _NOT_CARRIED_OUT.items():
            if next(extensions(node.element, name), None) is not None:
                translation.report.note(node, f"has {what}, which is not run")


def read_assignment(translation: Translation, node: Node) -> None:
    given: dict[str, list[str]] = {"people": [], "roles": [], "$people": [], "$roles": []}
    for name in ("assignee", "candidateUsers", "candidateGroups"):
        text = attribute(node.element, name) or setting(node.element, "assignmentDefinition", name)
        kind = "roles" if name == "candidateGroups" else "people"
        for one in filter(None, map(str.strip, [text] if text[:1] == "=" else text.split(","))):
            if not is_code(one):
                given[kind].append(one)
            elif variable := translation.variable(node, one):
                given[f"${kind}"].append(variable)
            elif (expression := translate(one, "string")) and expression.constant:
                given[kind].append(expression.constant)
            else:
                reason = f'has the {name} "{one[:60]}", which is too complex. Use one variable'
                translation.report.fault(node, reason)
        if name == "assignee" and any(given.values()):
            break
    if any(given.values()):
        node.resourcing = Resourcing(
            system_offers=True,
            participants=tuple(given["people"]),
            roles=tuple(given["roles"]),
            participant_variables=tuple(given["$people"]),
            role_variables=tuple(given["$roles"]),
        )


def read_due_date(translation: Translation, node: Node) -> None:
    text = attribute(node.element, "dueDate") or setting(node.element, "taskSchedule", "dueDate")
    if due := duration_in(text) or moment_in(text):
        node.attributes["due"] = due
    elif is_code(text) and (variable := translation.variable(node, text, "string")):
        node.attributes["due"] = f"${variable}"
    elif text:
        translation.report.note(node, f'has no due date, as "{text[:60]}" cannot be read')


def read_form(translation: Translation, node: Node) -> None:
    for one in (*extensions(node.element, "formField"), *extensions(node.element, "formProperty")):
        rules = {r.get("name", ""): r.get("config", "") for r in one.iter("{*}constraint")}
        if one.get("required") == "true":
            rules["required"] = ""
        if one.get("writable") == "false":
            rules["readonly"] = ""
        options = [value.get("id", "") for value in one.iterchildren("{*}value")]
        key, label = one.get("variable") or one.get("id", ""), one.get("label") or one.get("name")
        default = one.get("defaultValue", "")
        _add_field(
            translation, node, key, label or "", one.get("type", ""), options, rules, default
        )
    key = setting(node.element, "formDefinition", "formKey").rpartition(":")[2]
    if form := translation.document.embedded_forms.get(key):
        try:
            _add_components(translation, node, msgspec.json.decode(form))
        except (msgspec.DecodeError, RecursionError):
            translation.report.fault(node, "has a form that is not JSON. Save the form again")
    elif attribute(node.element, "formKey") or list(extensions(node.element, "formDefinition")):
        translation.report.note(node, "names a form outside this file, and gets a generated one")


def _add_components(translation: Translation, node: Node, group: Any) -> None:
    for one in _objects(group, "components"):
        _add_components(translation, node, one)
        if not isinstance(one.get("key"), str):
            continue
        demands = one["validate"] if isinstance(one.get("validate"), dict) else {}
        rules = {name.lower(): str(value) for name, value in demands.items() if value is not False}
        if one.get("readonly") is True or one.get("disabled") is True:
            rules["readonly"] = ""
        options = [str(value.get("value", "")) for value in _objects(one, "values")]
        label, kind = str(one.get("label", "")), str(one.get("type", ""))
        default = one.get("defaultValue", "")
        default = str(default).lower() if isinstance(default, bool) else str(default)
        _add_field(translation, node, one["key"], label, kind, options, rules, default)


def _objects(holder: Any, key: str) -> list[dict[str, Any]]:
    found = holder.get(key) if isinstance(holder, dict) else None
    return [one for one in found if isinstance(one, dict)] if isinstance(found, list) else []


def _add_field(
    translation: Translation,
    node: Node,
    key: str,
    label: str,
    kind: str,
    options: list[str],
    rules: dict[str, str],
    default: str,
) -> None:
    path = tuple(map(xml_name, key.split(".")[:6]))
    datum = translation.variables.declare(path, _FIELD_TYPES.get(kind, "string"))
    if datum.type == "string":
        datum.options = list(dict.fromkeys(filter(None, (*datum.options, *options))))
    if kind in ("checklist", "taglist"):
        datum.least = 0
    name, own = path[0], len(path) == 1
    datum.label = datum.label or label
    node.shows.append(name)
    if "readonly" in rules:
        return
    if default and (is_code(default) or not _fits(default, datum.type, datum.options)):
        translation.report.note(node, f'leaves out the default value of its field "{key[:60]}"')
        default = ""
    is_checkbox = own and datum.type == "boolean"
    node.fields[name] = Field(
        label=label if own else "",
        required=is_checkbox or (own and "required" in rules),
        default=(escape(default) or ("false" if is_checkbox else None)) if own else None,
        limits={
            _FIELD_LIMITS[rule]: rules[rule] for rule in _FIELD_LIMITS if own and rule in rules
        },
    )


def _fits(value: str, type: str, options: list[str]) -> bool:
    pattern = _LITERALS.get(type, r"(?s).*" if type == "string" else r"\d{4}-\d\d-\d\d")
    return value in options if options else bool(re.fullmatch(pattern, value, re.ASCII))


def read_mappings(translation: Translation, node: Node) -> None:
    """A worker's inputs are its own. Other mappings set variables before or after the node."""
    if result := (
        attribute(node.element, "resultVariable")
        or setting(node.element, "calledDecision", "resultVariable")
        or setting(node.element, "script", "resultVariable")
    ):
        translation.variables.at((xml_name(result),))
        node.fields[xml_name(result)] = Field()
    if child(node.element, "extensionElements") is None:
        return
    for header in extensions(node.element, "header"):
        if node.kind is Kind.WORKER:
            node.settings[xml_name(header.get("key", ""))] = string_literal(header.get("value", ""))
    for tag in ("input", "inputParameter", "output", "outputParameter"):
        for one in extensions(node.element, tag):
            _read_mapping(translation, node, one)


def _read_mapping(translation: Translation, node: Node, mapping: Element) -> None:
    target = xml_name(mapping.get("target") or mapping.get("name", ""))
    source = mapping.get("source") or text_of(mapping)
    is_input, variables = local_name(mapping).startswith("input"), translation.variables
    expression = translation.read(source, "") if is_code(source) else None
    if len(mapping) or "." in target or (expression is None and re.search(r"^=|[$#]\{", source)):
        gives = not is_input and node.kind in (Kind.PERSON, Kind.WORKER) and "." not in target
        instead = "the task gives that itself" if gives else "it is left as it is"
        translation.report.note(node, f'cannot work out "{target}", so {instead}')
        if gives:
            variables.at((target,))
            node.fields[target] = Field()
        return
    query = expression.query if expression else string_literal(source)
    needs = variables.use(expression) if expression else set()
    if is_input and node.kind is Kind.WORKER:
        node.settings[target] = query
        node.needs |= needs
        return
    if not is_input and node.kind in (Kind.PERSON, Kind.WORKER):
        node.fields.update({name: Field() for name in sorted(needs) if name not in node.fields})
    if expression is None or expression.variable != (target,):
        if is_input and (node.host or node.tag == "startEvent"):
            return translation.report.note(node, f'cannot set "{target}" before it happens')
        step = (add_before if is_input else add_after)(node, "set", Kind.ASSIGN)
        datum = variables.at((target,))
        datum.type = datum.type or (expression.type if expression else "")
        step.assigns[target], step.needs = query, needs
