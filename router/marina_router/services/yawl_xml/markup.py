"""The small pieces of XML that YAWL's replies are made of."""

from marina.core.documents import escape, quote
from marina.core.model import Specification
from marina.store.specifications import SpecificationRecord

SUCCESS = "<success/>"

Named = Specification | SpecificationRecord


def element(name: str, text: object = "") -> str:
    return f"<{name}>{escape(str(text))}</{name}>" if text != "" else f"<{name}/>"


def elements(**texts: object) -> str:
    return "".join(element(name, text) for name, text in texts.items())


def given(**texts: object) -> str:
    """Write an element for each text that is not empty."""
    return "".join(element(name, text) for name, text in texts.items() if text)


def attributes(values: dict[str, str]) -> str:
    return "".join(f' {name}="{quote(value)}"' for name, value in values.items())


def boolean(value: object) -> str:
    return "true" if value else "false"


def failure(reason: str) -> str:
    return f"<failure>{element('reason', reason)}</failure>"


def specification_id(named: Named, tag: str = "specificationid") -> str:
    identifier = given(identifier=named.identifier)
    return f"<{tag}>{identifier}{elements(version=named.version, uri=named.uri)}</{tag}>"


def log_predicate(start: str, completion: str) -> str:
    texts = given(start=start, completion=completion)
    return f"<logPredicate>{texts}</logPredicate>" if texts else ""
