"""Access by plain name to the elements of a file, whatever prefix they carry."""

from collections.abc import Iterator

from marina.core.documents import Element

YAWL_NAMESPACE = "http://www.yawlfoundation.org/yawlschema"
YAWL = f"{{{YAWL_NAMESPACE}}}"
_XSI_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"


def children(parent: Element | None, name: str) -> Iterator[Element]:
    return iter(()) if parent is None else parent.iterchildren(YAWL + name)


def child(parent: Element | None, *path: str) -> Element | None:
    for name in path:
        if parent is not None:
            parent = next(parent.iterchildren(YAWL + name), None)
    return parent


def required(parent: Element, *path: str) -> Element:
    """A descendant that the grammar has already shown to be there."""
    found = child(parent, *path)
    assert found is not None
    return found


def raw_text(parent: Element | None, *path: str) -> str:
    found = child(parent, *path) if path else parent
    return "" if found is None else found.text or ""


def text(parent: Element | None, *path: str) -> str:
    return raw_text(parent, *path).strip()


def texts(parent: Element | None, name: str) -> tuple[str, ...]:
    return tuple(text(element) for element in children(parent, name))


def attribute(element: Element | None, name: str) -> str:
    return "" if element is None else element.get(name, "").strip()


def is_true(value: str) -> bool:
    return value.strip().lower() in ("true", "1")


def line_of(element: Element) -> int:
    return element.sourceline or 0


def declared_type(element: Element) -> str:
    return attribute(element, _XSI_TYPE).rpartition(":")[2]
