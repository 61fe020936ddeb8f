"""Checks a value against its variable's type.

Each type is compiled with just the definitions that it needs. Where a tenant could make that slow,
compiling and validating both happen through `StepContext.offload`.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from threading import Lock

import cachetools
from lxml import etree

from marina.core.caching import cached
from marina.core.datatypes.error_messages import MOST_FAULTS, Violation, explain
from marina.core.datatypes.fast_paths import fast_path_for
from marina.core.datatypes.library import XSD, Key, Library, library_of, references, schema_text
from marina.core.datatypes.shapes import Complex
from marina.core.datatypes.xsd_shapes import shape_of
from marina.core.documents import Element, local_name, parse
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Specification, Variable
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext

XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_IS_ABSTRACT = etree.XPath("boolean(.//@abstract)")
_COSTLY = {XSD + name for name in ("pattern", "key", "keyref", "unique")}
_QUICK_NODES = 600
_QUICK_GROUP = 100
_QUICK_REUSES = 8  # of groups and union members, which multiply when nested
_QUICK_OCCURRENCES = 100
_QUICK_CHARACTERS = 64 * 1024
_CACHED_CHARACTERS = 4 * 1024 * 1024


@dataclass(slots=True, frozen=True)
class _Check:
    fast_path: Callable[[str], object] | None
    schema: str  # empty for a type so large that it takes its specification's whole schema
    root: str
    attributes: frozenset[str]  # those that belong to the value, rather than to its declaration
    quick: bool


def check_value(
    spec: Specification, variable: Variable, element: str, context: StepContext
) -> None:
    """Refuses a value that does not fit its variable's type.

    `element` is the variable's whole element, and well-formed.
    """
    check = _check_for(spec, variable)
    if check is None or (check.fast_path and check.fast_path(element)):
        return
    if check.quick and len(element) < _QUICK_CHARACTERS:
        found = find_violations(check.schema, check.root, check.attributes, element)
    else:
        found = context.offload(
            find_violations, check.schema, check.root, check.attributes, element
        )
    if found:
        raise explain(variable.name, shape_of(spec, variable), found)


@cached
def _checks_by_type(spec: Specification) -> dict[Key, _Check]:
    return {}


@cached
def _check_for(spec: Specification, variable: Variable) -> _Check | None:
    key = Library.key_of(variable)
    if key[1] == "xs:anyType":
        return None
    by_type = _checks_by_type(spec)
    if key not in by_type:
        check = _shared_check(spec, variable, key)[0]
        by_type[key] = check if check.schema else replace(check, schema=_whole_schema(spec))
    return by_type[key]


def _source_of(spec: Specification, key: Key) -> str:
    """The text on which a type depends. XSD's own types depend on none."""
    return "" if key[1].startswith("xs:") else spec.schema


@cachetools.cached(
    cachetools.LRUCache(_CACHED_CHARACTERS, getsizeof=lambda entry: entry[1]),
    key=lambda spec, _, key: (_source_of(spec, key), key),
    lock=Lock(),
)
def _shared_check(spec: Specification, variable: Variable, key: Key) -> tuple[_Check, int]:
    """Makes a type's check for all models with this schema, and gives its weight in the cache."""
    definitions = _if_few(library_of(spec).needed_for([key]))
    shape = shape_of(spec, variable)
    quick = definitions is not None and _is_quick(definitions)
    plain = quick and not any(_IS_ABSTRACT(definition) for definition in definitions or ())
    check = _Check(
        fast_path=fast_path_for(shape) if plain else None,
        schema="" if definitions is None else _schema_for([key], definitions),
        root=_root(key),
        attributes=frozenset(shape.attributes if isinstance(shape, Complex) else ()),
        quick=quick,
    )
    return check, len(_source_of(spec, key)) + len(check.schema) + 2000


def _root(key: Key) -> str:
    kind, name = key
    return name if kind == "element" else "marina." + name.replace(":", "..")


def _schema_for(keys: Iterable[Key], definitions: Iterable[Element]) -> str:
    types = (key for key in keys if key[0] == "type")
    holders = "".join(f'<xs:element name="{_root(key)}" type="{key[1]}"/>' for key in types)
    return schema_text(definitions, holders)


@cached
def _whole_schema(spec: Specification) -> str:
    """One schema for all variables. Large types share it, since their own schemas would overlap."""
    library = library_of(spec)
    keys = sorted({library.key_of(variable) for _, variable in spec.declared_variables()})
    return _schema_for(keys, library.needed_for(keys))


def _if_few(definitions: Iterable[Element]) -> list[Element] | None:
    found, nodes = [], 0
    for definition in definitions:
        nodes += len(list(islice(definition.iter(), _QUICK_NODES + 1)))
        if nodes > _QUICK_NODES:
            return None
        found.append(definition)
    return found


def _is_quick(definitions: list[Element]) -> bool:
    reuses = 0
    for node in (node for definition in definitions for node in definition.iter()):
        bounds = (node.get(name, "").strip().lstrip("+0") for name in ("minOccurs", "maxOccurs"))
        counted = [int(bound[:9]) for bound in bounds if bound.isdecimal() and bound != "1"]
        # Counting in or around a group can be ambiguous, and then the validator backtracks.
        most = _QUICK_OCCURRENCES if node.tag == XSD + "element" else 1
        wide = len(node) > _QUICK_GROUP and node.tag != XSD + "restriction"
        if node.tag in _COSTLY or wide or any(count > most for count in counted):
            return False
        if counted and _may_repeat(node.iterancestors(XSD + "sequence", XSD + "choice")):
            return False
        reuses += len(node.get("memberTypes", "").split())
        reuses += local_name(node) in ("group", "attributeGroup") and "ref" in node.attrib
    return reuses <= _QUICK_REUSES


def _may_repeat(groups: Iterable[Element]) -> bool:
    """Whether one of the groups repeats, or is named, so that a reference may repeat it."""
    return any(
        group.get("maxOccurs", "1") != "1" or group.xpath("parent::*[local-name()='group']")
        for group in groups
    )


@cachetools.cached(
    cachetools.LRUCache(_CACHED_CHARACTERS, getsizeof=lambda entry: entry[1]), key=str, lock=Lock()
)
def _compiled(schema: str) -> tuple[etree.XMLSchema, int]:
    """Compiles a schema, and returns it with its weight in the cache."""
    try:
        return etree.XMLSchema(parse(schema, 4 * SPECIFICATION_BYTES)), len(schema) + 2000
    except etree.XMLSchemaParseError as error:
        raise Refusal(Cause.INVALID, f"The data schema is not valid: {error}") from None


def find_violations(
    schema: str, root: str, attributes: frozenset[str], element: str
) -> list[Violation]:
    validator, value = _compiled(schema)[0], parse(element)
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
            element.sourceline = min(original.sourceline or 1, 65535)  # type: ignore[misc]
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
