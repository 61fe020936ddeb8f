"""The one place where XML text becomes a tree, and where text is made safe to put into XML."""

import re
from typing import TypeAlias

from lxml import etree

from marina.core.limits import CASE_DATA_BYTES, XML_DEPTH
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal, invalid_input

Element: TypeAlias = etree._Element


def _parser(encoding: str | None) -> etree.XMLParser:
    return etree.XMLParser(
        encoding=encoding,
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )


_AS_DECLARED = _parser(None)
_DECODED = _parser("utf-8")
_TOO_DEEP = etree.XPath(f"boolean({'/*' * (XML_DEPTH + 1)})")
_SHORTEST_TOO_DEEP = len("<a></a>") * XML_DEPTH
_FALSELY_WIDE = re.compile(rb"<\?xml[^>]*encoding=.utf-(16|32)", re.IGNORECASE)
_FORBIDDEN = "\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_UNSAFE_IN_TEXT = re.compile(f"[&<>\r{_FORBIDDEN}]")
_UNSAFE_IN_ATTRIBUTE = re.compile(f"[&<>\r\n\t\"'{_FORBIDDEN}]")
_REFERENCES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "'": "&#39;",
    "\r": "&#13;",
    "\n": "&#10;",
    "\t": "&#9;",
}

FORBIDDEN_CHARACTER = re.compile(f"[{_FORBIDDEN}]")


def parse(document: bytes | str, limit: int = CASE_DATA_BYTES) -> Element:
    """Parses XML within the limits on size and depth.

    Bytes obey their byte-order mark and declaration. Comments and instructions are dropped.
    """
    if isinstance(document, str):
        data, parser = document.encode("utf-8", "surrogatepass"), _DECODED
    else:
        data, parser = document, _AS_DECLARED
    if len(data) > limit:
        raise Refusal(
            Cause.LIMIT, f"The document has {len(data):,} bytes, but at most {limit:,} are allowed."
        )
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise _malformed(error, data) from None
    # Searching the bytes is quicker than asking the tree, but only sound for a known encoding.
    if (parser is _AS_DECLARED or b"<!DOCTYPE" in data) and root.getroottree().docinfo.doctype:
        raise invalid_input("A document may not have a DOCTYPE or entities. Remove them.", line=1)
    if len(data) > _SHORTEST_TOO_DEEP and _TOO_DEEP(root):
        raise _too_deep()
    return root


def _malformed(error: etree.XMLSyntaxError, data: bytes) -> Refusal:
    if not data.strip():
        return invalid_input("The document is empty.", line=1)
    if "Excessive depth" in error.msg:
        return _too_deep()
    line = error.lineno or 1
    if error.code == etree.ErrorTypes.ERR_INVALID_ENCODING or (
        line == 1 and _FALSELY_WIDE.match(data)
    ):
        problem = f"The text at line {line} is not in the encoding that the document declares."
        return invalid_input(
            f'{problem} Save it as UTF-8, with encoding="UTF-8" or none.', line=line
        )
    reason = re.sub(r",? line \d+, column \d+$", "", error.msg).strip().rstrip(".")
    return invalid_input(f"The XML is not well-formed at line {line}: {reason}.", line=line)


def _too_deep() -> Refusal:
    return Refusal(Cause.LIMIT, f"The document is nested more than {XML_DEPTH} elements deep.")


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def serialize(element: Element) -> str:
    return etree.tostring(element, encoding="unicode", with_tail=False)


def inner_xml(element: Element) -> str:
    parts = (etree.tostring(child, encoding="unicode") for child in element)
    return escape(element.text or "") + "".join(parts)


def split_values(document: bytes | str) -> tuple[str, Values]:
    """The root's name, and each child as XML text under its name."""
    root = parse(document)
    values: Values = {}
    if root.nsmap:
        drop_namespaces(root)
    stray = root.text or ""
    for child in root:
        name = str(child.tag)
        if name[0] == "{":
            drop_namespaces(child)
            name = str(child.tag)
        if name in values:
            raise invalid_input(f"<{name}> is given more than once.", name, child.sourceline or 0)
        values[name] = etree.tostring(child, encoding="unicode", with_tail=False)
        stray += child.tail or ""
    if stray and not stray.isspace():
        message = (
            f'<{root.tag!s}> may hold only variables, but has the text "{stray.strip()[:40]}".'
        )
        raise invalid_input(message, line=root.sourceline or 0)
    return str(root.tag), values


def drop_namespaces(top: Element) -> None:
    """Removes the namespace from an element and its descendants.

    Variables have no namespace, whatever the sender's XML library gave them.
    """
    if namespace := etree.QName(top).namespace:
        for element in top.iter(f"{{{namespace}}}*"):
            element.tag = local_name(element)
    etree.cleanup_namespaces(top)


def join_values(root: str, values: Values, attributes: dict[str, str] | None = None) -> str:
    extra = "".join(f' {k}="{quote(v)}"' for k, v in attributes.items()) if attributes else ""
    return f"<{root}{extra}>{''.join(values.values())}</{root}>"


def _reference(found: re.Match[str]) -> str:
    return _REFERENCES.get(found[0], "\ufffd")


def escape(text: str) -> str:
    """Escapes text as element content. A character that XML forbids becomes U+FFFD."""
    return _UNSAFE_IN_TEXT.sub(_reference, text)


def quote(text: str) -> str:
    """Escapes text as an attribute's value, without the quotes around it."""
    return _UNSAFE_IN_ATTRIBUTE.sub(_reference, text)
