"""YAML as a tree of texts, lists and mappings that know their lines.

Every scalar stays the text that was typed, and its key decides what it means. So `no`, `0.10` and
`007` are never turned into something else.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NoReturn, TypeVar

from marina.core.limits import NAME_CHARACTERS
from marina.core.reader.findings import Findings
from marina.core.reader.grammar import XML_NAME

Choice = TypeVar("Choice")

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOTHING = ("", "~", "null")
_WHOLE_NUMBER = re.compile("[0-9]{1,18}")
_NAMES_LISTED = 12
_NAMES_COMPARED = 2000


class TextError(Exception):
    def __init__(self, message: str, line: int, field: str = "") -> None:
        super().__init__(message, line, field)
        self.message, self.line, self.field = message, line, field


@contextmanager
def collecting(findings: Findings) -> Iterator[None]:
    """Notes an error in the block and goes on after it, so that one refusal names many."""
    try:
        yield
    except TextError as error:
        findings.fault(error.field, error.line, error.message)


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 60 else f'"{text[:60]}…"'


def suggestion(word: str, known: Collection[str]) -> str:
    """A sentence that names the nearest known word, or else all of them if they are few."""
    by_lower = {name[:100].lower(): name for name in list(known)[:_NAMES_COMPARED]}
    for near in get_close_matches(word[:100].lower(), by_lower, 1, 0.7):
        return f" Did you mean {quoted(by_lower[near])}?"
    if 0 < len(known) <= _NAMES_LISTED:
        return f" Choose from: {', '.join(name[:60] for name in known)}."
    return ""


@dataclass(slots=True, eq=False)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int  # of its key, if it has one
    key: str = ""  # an entry of a list has that of the list
    last_line: int = 0

    def fail(self, message: str) -> NoReturn:
        raise TextError(message, self.line, self.key[:100])

    def expected(self, wanted: str) -> NoReturn:
        if isinstance(self.value, str):
            found = quoted(self.value) if self.value else "empty"
        elif isinstance(self.value, list):
            found = "a list. If it is text that starts with [, put it in quotes"
        else:
            found = 'a mapping. If it is text with ": " or braces in it, put it in quotes'
        subject = quoted(self.key) if self.key else "A model"
        self.fail(f"{subject} must be {wanted}, but is {found}.")

    def holding(self, value: "str | list[Node] | dict[str, Node]") -> "Node":
        """Another value at the same place."""
        return Node(value, self.line, self.key)

    @property
    def is_empty(self) -> bool:
        return self.value in _NOTHING

    def text(self) -> str:
        return self.value if isinstance(self.value, str) else self.expected("text")

    def filled(self) -> str:
        return self.text().strip() or self.expected("filled in")

    def name(self) -> str:
        return self.checked_name(self.filled())

    def checked_name(self, name: str) -> str:
        if not XML_NAME.fullmatch(name) or len(name) > NAME_CHARACTERS:
            self.fail(
                f"{quoted(name)} cannot be a name. Start with a letter, go on with letters, digits,"
                f" underscores and hyphens, and use at most {NAME_CHARACTERS}."
            )
        return name

    def flag(self) -> bool:
        flag = _FLAGS.get(self.text().lower())
        return self.expected("true or false") if flag is None else flag

    def whole_number(self) -> int:
        if not _WHOLE_NUMBER.fullmatch(self.text()):
            self.expected("a whole number")
        return int(self.text())

    def choice(self, options: dict[str, Choice]) -> Choice:
        word = self.text().lower()
        return options[word] if word in options else self.expected(f"one of {', '.join(options)}")

    def each(self) -> "list[Node]":
        """The entries of a list. One entry needs no brackets."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.value == "" else [self]

    def mapping(self) -> "dict[str, Node]":
        if isinstance(self.value, dict):
            return self.value
        if self.is_empty:
            return {}
        self.expected('a mapping, with lines such as "key: value"')

    def fields(self, known: Collection[str], owner: str) -> "dict[str, Node]":
        found = self.mapping()
        for key, node in found.items():
            if key not in known:
                node.fail(f"{quoted(key)} is not a key of {owner}.{_cure(key, node, known)}")
        return found

    def entries(self) -> "dict[str, Node]":
        """Names with optional values: a mapping, or a list of names and of `name: value`."""
        if isinstance(self.value, dict):
            return self.value
        found: dict[str, Node] = {}
        for entry in self.each():
            if isinstance(entry.value, dict):
                named = entry.value
            else:
                name = entry.filled()
                if "," in name:
                    entry.fail(f"Put a list in brackets: [{name[:60]}].")
                named = {name: Node("", entry.line, name)}
            for name, node in named.items():
                if found.setdefault(name, node) is not node:
                    node.fail(f"{quoted(name)} is in {quoted(self.key)} twice. Remove one.")
        return found


def _cure(key: str, node: Node, known: Collection[str]) -> str:
    if node.value == "" and ":" in key:
        return " Put a space after the colon."
    if node.value == "" and " " in key:
        return " If it is the rest of a text with a comma, put that text in quotes."
    other = ' Check its indentation. An extended attribute goes under "with".'
    cure = suggestion(key, known) or (other if "with" in known else "")
    return cure + " Inside braces, a list needs brackets, as in [A, B]." * (node.value == "")
