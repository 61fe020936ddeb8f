"""Parses YAML into nodes, within limits, and explains its syntax errors in plain words."""

import re
from dataclasses import dataclass

import yaml

from marina.core.limits import SPECIFICATION_BYTES, TEXT_DEPTH, TEXT_VALUES
from marina.core.notations.text.nodes import Node, TextError, quoted
from marina.core.refusals import Cause, Fault, Refusal

_QUOTE_IT = "Put the whole value in quotes."
_ALIGN = (
    "Check that it is indented like its neighbours, and that a value with quotes is all quoted."
)
_CURES = {
    "mapping values are not allowed": (
        'Check the indentation and the colon of the line above. Put text with ": " in quotes.'
    ),
    "cannot start any token": f"A value starts with a sign that YAML reserves. {_QUOTE_IT}",
    "could not find expected ':'": "A key needs a colon and a space after it.",
    "expected ',' or": "Close the bracket, and put text with commas or brackets in quotes.",
    "unexpected end of stream": "Close the quote.",
    "escape": "Put text with a backslash in single quotes.",
    "expected key": _ALIGN,
    "expected '-'": _ALIGN,
}
_BEGUN_EARLIER = ("could not find expected ':'", "expected ',' or", "unexpected end of stream")
_TAB_INDENT = re.compile(r" *\t")
# What pasting from a web page or a chat leaves behind. YAML's own messages would mislead.
_PASTED = {
    re.compile(
        r"^ *+(?:-|[\w ]++:)?\xa0", re.MULTILINE
    ): "It has no-break spaces. Use plain spaces.",
    re.compile(r"^```", re.MULTILINE): "This is a Markdown fence. Remove the line.",
}


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    node: Node
    anchor: str | None
    before: tuple[int, int]  # values and characters
    key: Node | None = None


def parse_yaml(text: str) -> list[Node]:
    """The documents that are not empty. Raises TextError, or Refusal for a limit."""
    for pattern, message in _PASTED.items():
        if pasted := pattern.search(text):
            raise TextError(message, text.count("\n", 0, pasted.start()) + 1)
    data = text.encode("utf-8", "surrogatepass")
    builder = _Builder()
    try:
        for event in yaml.parse(data, yaml.CSafeLoader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise _too_deep(error.problem_mark.line + 1 if error.problem_mark else 1) from None
        raise _explained(error, text) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise TextError("It has a control character. Remove it.", line) from None
    return [document for document in builder.documents if document.value != ""]


def _explained(error: yaml.MarkedYAMLError, text: str) -> TextError:
    problem = error.problem or ""
    early = any(words in problem for words in _BEGUN_EARLIER)
    mark = (early and error.context_mark) or error.problem_mark
    line = mark.line + 1 if mark else 1
    if _TAB_INDENT.match("".join(text.splitlines()[line - 1 : line])):
        return TextError("It is indented with a tab. Use spaces.", line)
    cure = next((cure for words, cure in _CURES.items() if words in problem), _QUOTE_IT)
    return TextError(f"This is not valid YAML ({problem}). {cure}", line)


class _Builder:
    """An alias shares its node, but counts towards the limits with all that it stands for."""

    def __init__(self) -> None:
        self.documents: list[Node] = []
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = self._characters = self._last_line = 0

    def take(self, event: yaml.Event) -> None:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if tag := getattr(event, "tag", None):
            message = f'YAML reads {quoted(tag)} as a tag. Write "not" for "!", or use quotes.'
            raise TextError(message, line)
        if isinstance(event, yaml.ScalarEvent):
            self._count(1, len(event.value), line)
            if event.value and (end := event.end_mark):
                self._last_line = end.line + (end.column > 0)
            node = Node(event.value, line, "", self._last_line)
            if event.anchor:
                self._anchors[event.anchor] = node, 1, len(event.value)
            self._add(node)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._begin(event, line)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._end()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise TextError(f"No anchor above is named so. {_QUOTE_IT}", line)
            node, values, characters = self._anchors[event.anchor]
            self._count(values, characters, line)
            self._last_line = line
            self._add(Node(node.value, line, "", line))

    def _count(self, values: int, characters: int, line: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > TEXT_VALUES or self._characters > SPECIFICATION_BYTES:
            most = f"{TEXT_VALUES:,} values or {SPECIFICATION_BYTES:,} characters"
            raise _limit(f"With its aliases written out, the model has more than {most}.", line)

    def _begin(self, event: yaml.CollectionStartEvent, line: int) -> None:
        if len(self._open) == TEXT_DEPTH:
            raise _too_deep(line)
        node = Node({} if isinstance(event, yaml.MappingStartEvent) else [], line)
        self._add(node)
        self._open.append(_Open(node, event.anchor, (self._values, self._characters)))
        self._count(1, 0, line)

    def _end(self) -> None:
        done = self._open.pop()
        node = done.node
        node.last_line = self._last_line
        if isinstance(node.value, dict) and "<<" in node.value:
            for merged in node.value.pop("<<").each():
                node.value = merged.mapping() | node.value
        if done.anchor:
            values, characters = done.before
            self._anchors[done.anchor] = node, self._values - values, self._characters - characters

    def _add(self, node: Node) -> None:
        if not self._open:
            self.documents.append(node)
            return
        parent = self._open[-1]
        if isinstance(members := parent.node.value, list):
            node.key = parent.node.key
            members.append(node)
        elif parent.key is None:
            if not isinstance(node.value, str):
                node.fail(f"A key must be text, without brackets or braces. {_QUOTE_IT}")
            parent.key = node
        else:
            assert isinstance(members, dict)
            node.key, node.line, parent.key = parent.key.text(), parent.key.line, None
            if (first := members.setdefault(node.key, node)) is not node:
                node.fail(f"{quoted(node.key)} is already at line {first.line}. Keep one of them.")


def _too_deep(line: int) -> Refusal:
    return _limit(f"The model is nested more than {TEXT_DEPTH} levels deep.", line)


def _limit(message: str, line: int) -> Refusal:
    return Refusal(Cause.LIMIT, f"At line {line}: {message}", (Fault(message, line=line),))
