"""Reads the text of a draft, and finds each task's lines."""

from dataclasses import dataclass

from marina.core.model import Specification
from marina.core.notations.files import as_text, check_model, read_model
from marina.core.notations.text.models import task_lines
from marina.core.refusals import invalid_input


@dataclass(frozen=True, slots=True)
class Outline:
    specifications: list[Specification]
    lines: dict[tuple[str, str, str], tuple[int, int]]  # first and last, by model, net and task


def outline_of(text: str) -> Outline:
    if text.lstrip("\ufeff \t\n").startswith("<"):
        message = "This is XML. Upload the file under Models, and press Edit to get it as text."
        raise invalid_input(message, line=1)
    model = check_model(text)
    return Outline(model.specifications, task_lines(model.source))


def editable_text(source: str) -> str:
    """A file in any notation as text, with the line ends that a browser gives."""
    return plain_lines(as_text(read_model(source)))


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
