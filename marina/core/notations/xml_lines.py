"""Builds indented XML text, and keeps for each of its lines the line of the source behind it."""

from collections.abc import Iterable, Mapping
from typing import Self

from marina.core.documents import escape, quote
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.refusals import Cause, Refusal

Attributes = Mapping[str, str] | None


class XmlLines:
    """An element that is given no source line has that of the element around it."""

    def __init__(self) -> None:
        self.source_lines: list[int] = []
        self._parts: list[str] = []
        self._open: list[tuple[str, int, int]] = []  # tag, the outer source line, and position
        self._indent = ""
        self._line = 1
        self._size = 0

    def text(self) -> str:
        return "\n".join(self._parts) + "\n"

    def raw(self, markup: str, line: int = 0) -> None:
        self._size += len(markup)
        if self._size > SPECIFICATION_BYTES:
            message = f"As a YAWL file, the model has more than {SPECIFICATION_BYTES:,} bytes."
            raise Refusal(Cause.LIMIT, f"{message} Split it into several models.")
        self._parts.append(self._indent + markup)
        self.source_lines += [line or self._line] * (markup.count("\n") + 1)

    def empty(self, tag: str, attributes: Attributes = None, line: int = 0) -> None:
        self.raw(f"<{_tag(tag, attributes)}/>", line)

    def leaf(self, tag: str, text: str, attributes: Attributes = None, line: int = 0) -> None:
        self.raw(f"<{_tag(tag, attributes)}>{escape(text)}</{tag}>", line)

    def optional(self, tag: str, text: str) -> None:
        if text:
            self.leaf(tag, text)

    def each(self, tag: str, texts: Iterable[str]) -> None:
        for text in texts:
            self.leaf(tag, text)

    def element(self, tag: str, attributes: Attributes = None, line: int = 0) -> Self:
        """Opens an element, which the end of the `with` block closes."""
        self.raw(f"<{_tag(tag, attributes)}>", line)
        self._open.append((tag, self._line, len(self._parts)))
        self._line = line or self._line
        self._indent += "  "
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        tag, outer_line, position = self._open.pop()
        self._indent = self._indent[:-2]
        if position == len(self._parts):
            self._parts[-1] = self._parts[-1][:-1] + "/>"
        else:
            self.raw(f"</{tag}>")
        self._line = outer_line


def _tag(name: str, attributes: Attributes) -> str:
    if not attributes:
        return name
    return name + "".join([f' {key}="{quote(value)}"' for key, value in attributes.items()])
