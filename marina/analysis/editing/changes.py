"""Gives a text its next version, and compares it with the last."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from marina.analysis.editing.outline import editable_text
from marina.core.notations.text import read_drafts
from marina.core.notations.text.parsing import parse_yaml
from marina.core.refusals import Cause, Refusal
from marina.core.versions import normal_version

_VERSION = re.compile(r"""(\bversion["']?\s*:\s*["']?)[0-9.]+""")
_CONTEXT_LINES = 2


@dataclass(frozen=True, slots=True)
class DiffLine:
    kind: Literal["same", "added", "removed"]
    number: int  # in the new text; for a removed line, where it would be
    text: str


@dataclass(frozen=True, slots=True)
class Changes:
    hunks: list[list[DiffLine]]
    problem: str = ""  # why the two cannot be compared

    @property
    def is_empty(self) -> bool:
        return not self.hunks and not self.problem

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for hunk in self.hunks for line in hunk)


def with_versions(text: str, versions: list[str]) -> str:
    """Sets the version of each model in a valid text, and leaves all else as it was typed."""
    lines = text.split("\n")
    for document, version in reversed(list(zip(parse_yaml(text), versions, strict=True))):
        node = document.mapping().get("version")
        if normal_version(node.text() if node else "1.0") == version:
            continue
        if node:
            lines[node.line - 1] = _VERSION.sub(rf"\g<1>{version}", lines[node.line - 1], 1)
        else:
            name = document.mapping()["model"]
            indent = re.split(r"\S", lines[name.line - 1])[0]
            lines.insert(name.last_line, f"{indent}version: {version}")
    result = "\n".join(lines)
    try:
        if [normal_version(spec.version) for spec in read_drafts(result)] == versions:
            return result
    except Refusal:
        pass
    raise Refusal(Cause.INVALID, f'Give the model a line of its own: "version: {versions[0]}".')


def changes_from(source: str, text: str) -> Changes:
    """Compares a text with a file in any notation. Lines that give a version do not count."""
    try:
        old = _numbered(editable_text(source))
    except Refusal as refusal:
        return Changes([], refusal.message)
    new = _numbered(text)
    matcher = SequenceMatcher(None, [line for _, line in old], [line for _, line in new])
    hunks = []
    for group in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        hunk = []
        for tag, old_from, old_to, new_from, new_to in group:
            place = new[min(new_from, len(new) - 1)][0]
            if tag != "equal":
                hunk += [DiffLine("removed", place, line) for _, line in old[old_from:old_to]]
            kind: Literal["same", "added"] = "same" if tag == "equal" else "added"
            hunk += [DiffLine(kind, number, line) for number, line in new[new_from:new_to]]
        hunks.append(hunk)
    return Changes(hunks)


def _numbered(text: str) -> list[tuple[int, str]]:
    lines = enumerate(text.rstrip().split("\n"), 1)
    return [(n, line) for n, line in lines if not re.fullmatch(r"""version: *["'0-9.]+ *""", line)]
