"""Turns a YAWL file into specifications, or refuses it with each fault's element and line."""

import json
import re
from typing import NoReturn

from marina.core.documents import Element, local_name, parse
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Specification
from marina.core.reader.contents import check_contents, needs_java
from marina.core.reader.elements import YAWL, YAWL_NAMESPACE, attribute, child, children, line_of
from marina.core.reader.findings import Findings
from marina.core.reader.grammar import check_structure
from marina.core.reader.layout import read_layouts
from marina.core.reader.source_lines import move_queries, split_note
from marina.core.reader.specifications import read_specification
from marina.core.refusals import Cause, Fault, Refusal, invalid_input

__all__ = [
    "check_file",
    "check_specifications",
    "read_specifications",
    "read_stored",
    "specification_text",
]

_SCHEMA_VERSIONS = ("2.0", "2.1", "2.2", "3.0", "4.0")
_BETA_NAMESPACES = ("{http://www.citi.qut.edu.au/yawl}", "{http://www.yawl.fit.qut.edu.au/}")
_DECLARATION = re.compile(r"\A\ufeff?(?:<\?xml\s[^>]*\?>)?")


def read_specifications(document: bytes | str) -> list[Specification]:
    """Reads a file, and checks its structure and the language's rules, in linear time."""
    root, version = _opened(document)
    findings = Findings()
    check_structure(root, "specificationSet", findings)
    findings.refuse_if_faulty()
    return _read(root, version)


def read_stored(document: str) -> list[Specification]:
    """Reads a stored file, whose structure was checked when it was uploaded."""
    document, lines = split_note(document)
    specs = _read(*_opened(document))
    move_queries(specs, lines)
    return specs


def _opened(document: bytes | str) -> tuple[Element, str]:
    root = parse(document, SPECIFICATION_BYTES)
    version = _schema_version(root)
    if version in ("2.0", "2.1"):
        _correct_old_spelling(root)
    return root, version


def _read(root: Element, version: str) -> list[Specification]:
    layouts = read_layouts(child(root, "layout"))
    # The editor names a layout after the file, which people rename.
    only_layout = next(iter(layouts.values())) if len(layouts) == 1 else {}
    specs: dict[str, Specification] = {}
    for element in children(root, "specification"):
        uri = attribute(element, "uri")
        if uri in specs:
            _refuse(element, f'two specifications have the uri "{uri}".')
        specs[uri] = read_specification(element, version, layouts.get(uri, only_layout))
    return list(specs.values())


def check_specifications(document: bytes | str, with_java: bool = False) -> list[Specification]:
    """Reads a file, and also compiles its queries and types and tries its initial values.

    A server calls it in the sandbox. `with_java` leaves those checks to YAWL for a specification
    that only YAWL can run.
    """
    specs = read_specifications(document)
    for spec in specs:
        if not (with_java and needs_java(spec)):
            check_contents(spec)
    return specs


def specification_text(document: bytes | str) -> str:
    """The file as its author wrote it, line for line, but declared as UTF-8."""
    if isinstance(document, bytes):
        declared = parse(document, SPECIFICATION_BYTES).getroottree().docinfo.encoding
        # The first bytes count for more than the declaration, which alone lxml reports.
        evident = json.detect_encoding(document)
        encoding = declared if declared and evident == "utf-8" else evident
        try:
            document = document.decode(encoding)
        except (LookupError, UnicodeError):
            message = f"The file cannot be read as {encoding}. Save it as UTF-8."
            raise invalid_input(message, line=1) from None
    return _DECLARATION.sub('<?xml version="1.0" encoding="UTF-8"?>', document, 1)


def _schema_version(root: Element) -> str:
    version = attribute(root, "version")
    if local_name(root) != "specificationSet":
        _refuse(root, f"a YAWL file starts with <specificationSet>, not <{local_name(root)}>.")
    if str(root.tag).startswith(_BETA_NAMESPACES) or version.startswith("Beta"):
        _refuse(
            root,
            "this file is in a Beta format from before YAWL 2.0. "
            "Open it in the YAWL editor and save it again.",
        )
    if root.tag != YAWL + "specificationSet":
        _refuse(root, f"<specificationSet> must be in the namespace {YAWL_NAMESPACE}.")
    if version not in _SCHEMA_VERSIONS:
        known = ", ".join(_SCHEMA_VERSIONS)
        _refuse(root, f'<specificationSet> must have one of the versions {known}, not "{version}".')
    return version


def _correct_old_spelling(root: Element) -> None:
    """Corrects `restict`, which the file format itself had until version 2.2."""
    for mode in root.iter(YAWL + "creationMode"):
        if mode.text == "restict":
            mode.text = "restrict"


def _refuse(element: Element, reason: str) -> NoReturn:
    line = line_of(element)
    message = f"At line {line}: {reason}"
    raise Refusal(Cause.INVALID, message, (Fault(reason, local_name(element), line),))


def check_file(document: bytes | str) -> tuple[str, list[Specification]]:
    """Checks a file, and returns the text to store and its specifications.

    The size limit applies to that text, as engines will read it.
    """
    text = specification_text(document)
    return text, check_specifications(text)
