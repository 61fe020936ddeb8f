"""What things are called on a form."""

import re

from marina.core.model import Task, Variable

_WORD_START = re.compile(r"(?<=[a-z])([A-Z])(?=[a-z])")
_ACRONYM_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def readable(name: str) -> str:
    """Turns a name into a label: `fire_risk` and `fireRisk` are both "Fire risk"."""
    spaced = _ACRONYM_START.sub(" ", _WORD_START.sub(lambda found: f" {found[1].lower()}", name))
    words = " ".join(spaced.replace("_", " ").split()) or name
    return words[:1].upper() + words[1:]


def label_of(variable: Variable) -> str:
    return variable.attributes.get("label", "").strip(" :") or readable(variable.name)


def task_title(task: Task) -> str:
    return task.name.strip() or readable(task.id)
