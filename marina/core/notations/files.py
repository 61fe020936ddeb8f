"""The one way in for a model's file, whichever notation it is in."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Specification
from marina.core.notations.bpmn import read_bpmn
from marina.core.notations.text import read_drafts
from marina.core.notations.text_writer import write_text
from marina.core.notations.yawl_writer import check_draft
from marina.core.reader import check_specifications, read_specifications, specification_text
from marina.core.reader.source_lines import with_note
from marina.core.refusals import Cause, Refusal, invalid_input

Notation = Literal["yawl", "yaml", "bpmn"]

# A byte-order mark and white space, in any of Unicode's encodings, and then a tag or nothing.
_XML_BYTES = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0\s]*+(?:<(?!<)|\Z)")
_XML_TEXT = re.compile(r"[\ufeff\s]*+(?:<(?!<)|\Z)")
_BPMN = re.compile(r"(?>\s|<\?.*?\?>|<!--.*?-->)*+<(?:[^\s:>]++:)?[dD]efinitions\b", re.DOTALL)


@dataclass(frozen=True, slots=True)
class ModelFile:
    notation: Notation
    source: str  # as its author wrote it
    yawl: str  # the same as a YAWL file, which is what engines read
    specifications: list[Specification]
    query_lines: Mapping[int, int]  # those of `source`, by those of `yawl`

    @property
    def stored(self) -> str:
        return with_note(self.yawl, self.query_lines)


def check_model(document: bytes | str, versions: Mapping[str, str] | None = None) -> ModelFile:
    """Also compiles queries and tries initial values, so on a server it belongs in the sandbox.

    `versions` numbers the processes of a BPMN file, by their URIs.
    """
    return _opened(document, check_specifications, versions)


def check_model_with_java(document: bytes | str) -> ModelFile:
    """Like `check_model`, but it accepts data gateways, which an attached engine can run."""
    return _opened(document, partial(check_specifications, with_java=True))


def read_model(document: bytes | str) -> ModelFile:
    """Checks the structure and the language's rules only, and starts no XQuery processor."""
    return _opened(document, read_specifications)


def as_text(model: ModelFile) -> str:
    """Text that is known to read back, or the author's own if the model is text already."""
    if model.notation == "yaml":
        return model.source
    text = write_text(*model.specifications)
    try:
        read_model(text)
    except Refusal as refusal:
        reason = refusal.faults[0].message if refusal.faults else refusal.message
        raise Refusal(refusal.cause, f"The model cannot be written as text. {reason}") from None
    return text


def _opened(
    document: bytes | str,
    read: Callable[[str], list[Specification]],
    versions: Mapping[str, str] | None = None,
) -> ModelFile:
    is_xml = _XML_TEXT.match(document) if isinstance(document, str) else _XML_BYTES.match(document)
    if is_xml:
        source = specification_text(document)
        if _BPMN.match(source):
            drafts = read_bpmn(source)
            for draft in drafts:
                draft.version = (versions or {}).get(draft.uri, draft.version)
            return ModelFile("bpmn", source, *check_draft(*drafts, read=read))
        return ModelFile("yawl", source, source, read(source), {})
    source = _decoded(document)
    return ModelFile("yaml", source, *check_draft(*read_drafts(source), read=read))


def _decoded(document: bytes | str) -> str:
    if len(document) > SPECIFICATION_BYTES:
        sizes = f"{len(document):,} bytes, but at most {SPECIFICATION_BYTES:,} are allowed"
        raise Refusal(Cause.LIMIT, f"The document has {sizes}.")
    if isinstance(document, str):
        return document.removeprefix("\ufeff")
    try:
        return document.decode(json.detect_encoding(document))
    except UnicodeDecodeError as error:
        line = document.count(b"\n", 0, error.start) + 1
        message = f"The text at line {line} is not in UTF-8. Save the file as UTF-8."
        raise invalid_input(message, line=line) from None
