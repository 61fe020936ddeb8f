"""Checks a value against its variable's type.

Each type is compiled with just the definitions that it needs. Where a tenant could make that slow,
compiling and validating both happen through `World.offload`.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from lxml import etree

from workflow.datatypes.builtin import INTEGER_RANGES
from workflow.datatypes.describing import shape_of
from workflow.datatypes.library import XSD, Key, library_of, references, schema_text
from workflow.datatypes.messages import MOST_FAULTS, Violation, explain
from workflow.datatypes.shapes import Complex
from workflow.documents import Element, local_name, parse
from workflow.limits import SPECIFICATION_BYTES
from workflow.model import Specification, Variable
from workflow.refusals import Cause, Refusal
from workflow.world import World

XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_ROOT = "marina.value"
_COSTLY = {XSD + name for name in ("pattern", "key", "keyref", "unique")}
_QUICK_NODES = 600
_QUICK_GROUP = 100
_QUICK_REUSES = 8  # of groups and union members, which multiply when nested
_QUICK_OCCURRENCES = 100
_QUICK_CHARACTERS = 64 * 1024

# Contents that are surely valid. Whatever does not match is left to the validator.
_DAY = r"[1-9]\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])"
_SURELY_VALID = {
    **dict.fromkeys(("string", "normalizedString", "token"), "[^<]*"),
    **dict.fromkeys(("decimal", "double", "float"), r"-?\d{1,9}(?:\.\d{1,9})?"),
    **{name: r"[1-9]\d?" for name, (_, most) in INTEGER_RANGES.items() if (most or 0) > 0},
    **dict.fromkeys(("integer", "long"), r"-?\d{1,18}"),
    "int": r"-?\d{1,9}",
    "nonNegativeInteger": r"\d{1,18}",
    "positiveInteger": r"[1-9]\d{0,17}",
    "boolean": "true|false",
    "date": _DAY,
}
_SHORTCUTS = {
    f"xs:{name}": re.compile(f"<[^ />]+>(?:{content})</[^>]+>", re.ASCII).fullmatch
    for name, content in _SURELY_VALID.items()
}


@dataclass(slots=True)
class _Check:
    shortcut: Callable[[str], object] | None
    schema: str
    root: str
    attributes: frozenset[str]  # those that belong to the value, rather than to its declaration
    quick: bool


def check_value(spec: Specification, variable: Variable, element: str, world: World) -> None:
    """`element` is the variable's whole element, and well-formed."""
    checks: dict[Variable, _Check | None] = spec.derived.get(_Check) or _no_checks_yet(spec)
    try:
        check = checks[variable]
    except KeyError:
        check = checks[variable] = _check_for(spec, variable)
    if check is None or (check.shortcut and check.shortcut(element)):
        return
    if check.quick and len(element) < _QUICK_CHARACTERS:
        found = find_violations(check.schema, check.root, check.attributes, element)
    else:
        found = world.offload(find_violations, check.schema, check.root, check.attributes, element)
    if found:
        raise explain(variable.name, shape_of(spec, variable), found)


def _no_checks_yet(spec: Specification) -> dict[Variable, _Check | None]:
    checks: dict[Variable, _Check | None] = spec.derived.setdefault(_Check, {})
    return checks


def _check_for(spec: Specification, variable: Variable) -> _Check | None:
    library = library_of(spec)
    kind, name = key = library.key_of(variable)
    if name == "xs:anyType":
        return None
    by_type: dict[Key, _Check] = spec.derived.setdefault(_check_for, {})
    if key not in by_type:
        definitions = library.needed_for([key])
        shape = shape_of(spec, variable)
        holder = f'<xs:element name="{_ROOT}" type="{name}"/>' if kind == "type" else ""
        by_type[key] = _Check(
            shortcut=_SHORTCUTS.get(name),
            schema=schema_text(definitions, holder),
            root=_ROOT if holder else name,
            attributes=frozenset(shape.attributes if isinstance(shape, Complex) else ()),
            quick=_is_quick(definitions),
        )
    return by_type[key]


def _is_quick(definitions: list[Element]) -> bool:
    nodes = [node for definition in definitions for node in definition.iter()]
    reuses = 0
    for node in nodes:
        bounds = (node.get(name, "").strip() for name in ("minOccurs", "maxOccurs"))
        counted = [int(bound[:9]) for bound in bounds if bound.isdecimal() and bound not in "01"]
        # A counted group can be ambiguous, and then the validator backtracks.
        most = _QUICK_OCCURRENCES if node.tag == XSD + "element" else 1
        wide = len(node) > _QUICK_GROUP and node.tag != XSD + "restriction"
        if node.tag in _COSTLY or wide or any(count > most for count in counted):
            return False
        if counted and _may_repeat(node.iterancestors(XSD + "sequence", XSD + "choice")):
            return False
        reuses += len(node.get("memberTypes", "").split())
        reuses += local_name(node) in ("group", "attributeGroup") and "ref" in node.attrib
    return len(nodes) <= _QUICK_NODES and reuses <= _QUICK_REUSES


def _may_repeat(groups: Iterable[Element]) -> bool:
    """Whether one of the groups repeats, or is named, so that a reference may repeat it."""
    return any(
        group.get("maxOccurs", "1") != "1" or group.xpath("parent::*[local-name()='group']")
        for group in groups
    )


@lru_cache(maxsize=2048)
def _compiled(schema: str) -> etree.XMLSchema:
    try:
        return etree.XMLSchema(parse(schema, 4 * SPECIFICATION_BYTES))
    except etree.XMLSchemaParseError as error:
        raise Refusal(Cause.INVALID, f"The data schema is not valid: {error}") from None


def find_violations(
    schema: str, root: str, attributes: frozenset[str], element: str
) -> list[Violation]:
    validator, value = _compiled(schema), parse(element)
    value.tag = root
    for name in value.keys():  # noqa: SIM118 (an element iterates over its children)
        if name not in attributes and not name.startswith(XSI):
            del value.attrib[name]
    try:
        if validator(value):
            return []
    except etree.XMLSchemaValidateError:
        return [Violation([], "", "", "Its type is too intricate to check it against.")]
    errors = list(validator.error_log)[:MOST_FAULTS]
    return [_violation(value, error.path or "", error.message) for error in errors]


def _violation(value: Element, path: str, message: str) -> Violation:
    steps = path.split("/")[2:]
    head = re.match(r"Element '[^']*'(?:, attribute '([^']*)')?: ", message)
    attribute = head[1] or "" if head else ""
    culprit = value.find("/".join([".", *steps])) if ":" not in path else None
    text = "" if culprit is None else culprit.get(attribute) if attribute else culprit.text
    return Violation(steps, attribute, (text or "")[:100], message[head.end() if head else 0 :])


def schema_error(spec: Specification) -> tuple[int, str] | None:
    """The line and reason, if the embedded schema does not compile or cannot be described."""
    library = library_of(spec)
    own = [library.rewritten(source) for source in library.written]
    needed = library.needed_for(key for definition in own for key in references(definition))
    whole = parse(schema_text(dict.fromkeys([*own, *needed])), 4 * SPECIFICATION_BYTES)
    # Each copy takes its original's line, which the compiler then reports.
    for source, copy in zip(library.written, whole, strict=False):
        written = (e for e in source.iter(XSD + "*") if e.tag != XSD + "appinfo")
        for original, element in zip(written, copy.iter(), strict=False):
            element.sourceline = min(original.sourceline or 1, 65535)
    try:
        etree.XMLSchema(whole)
        for _, variable in spec.declared_variables():
            shape_of(spec, variable)
    except etree.XMLSchemaParseError as error:
        first = error.error_log[0]
        note = " Marina does not follow imports and includes." if library.external else ""
        return spec.schema_line + max(first.line, 1) - 1, first.message.replace(XSD, "xs:") + note
    except Refusal as refusal:
        return spec.schema_line, refusal.message
    return None
