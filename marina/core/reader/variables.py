"""Reads the variables and parameters of a decomposition."""

from copy import deepcopy
from xml.sax.saxutils import unescape

from marina.core.documents import Element, drop_namespaces, escape, inner_xml, parse
from marina.core.model import Variable
from marina.core.reader.elements import YAWL, attribute, children, is_true, line_of, raw_text, text
from marina.core.reader.findings import Findings
from marina.core.refusals import Refusal


def read_variables(decomposition: Element, tag: str, findings: Findings) -> dict[str, Variable]:
    found: dict[str, Variable] = {}
    for position, element in enumerate(children(decomposition, tag)):
        variable = _read_variable(element, position, findings)
        if variable.name in found:
            owner = attribute(decomposition, "id")
            message = f'"{owner}" has more than one <{tag}> named "{variable.name}".'
            findings.fault(variable.name, variable.line, message)
        found[variable.name] = variable
    return by_index(found)


def by_index(variables: dict[str, Variable]) -> dict[str, Variable]:
    return dict(sorted(variables.items(), key=lambda entry: entry[1].index))


def plain_attributes(element: Element) -> dict[str, str]:
    return {name: value for name, value in element.items() if name[0] != "{"}


def _read_variable(element: Element, position: int, findings: Findings) -> Variable:
    # Most of a file is variables, and one pass over the children is quicker than ten searches.
    parts = {str(part.tag).removeprefix(YAWL): part for part in element}
    name, global_element = text(parts.get("name")), text(parts.get("element"))
    variable = Variable(
        name=name or global_element,
        index=int(text(parts.get("index")) or position),
        type=text(parts.get("type")).rpartition(":")[2],
        namespace=text(parts.get("namespace")),
        element=bool(global_element),
        mandatory="mandatory" in parts,
        optional=is_true(attribute(element, "optional")),
        attributes=plain_attributes(element),
        documentation=raw_text(parts.get("documentation")),
        log_start=raw_text(parts.get("logPredicate"), "start"),
        log_completion=raw_text(parts.get("logPredicate"), "completion"),
        line=line_of(element),
    )
    if bool(name) == bool(global_element):
        findings.fault(name, variable.line, "A variable needs either a <name> or an <element>.")
    elif name and not variable.type and "isUntyped" not in parts:
        findings.fault(name, variable.line, f'The variable "{name}" needs a <type>.')
    variable.initial_value = _read_value(parts.get("initialValue"), variable, findings)
    variable.default_value = _read_value(parts.get("defaultValue"), variable, findings)
    return variable


def _read_value(element: Element | None, variable: Variable, findings: Findings) -> str | None:
    if element is None:
        return None
    if len(element):
        copy = deepcopy(element)
        drop_namespaces(copy)
        return inner_xml(copy)
    written = element.text or ""
    if "<" not in written and "&" not in written:
        return escape(written)
    # Some editors escape a value twice.
    fragment = written if "<" in written else unescape(written, {"&quot;": '"', "&apos;": "'"})
    try:
        value = parse(f"<value>{fragment}</value>")
    except Refusal as refusal:
        if variable.type != "string" and "<" in fragment:
            message = f'The value of the variable "{variable.name}" is not XML. {refusal}'
            findings.fault(variable.name, line_of(element), message)
        return escape(fragment)
    return escape(fragment) if variable.type == "string" and len(value) else inner_xml(value)
