"""Data in arguments: `applicant.name=Ada`, or JSON."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from marina.core.datatypes import json_from_cells
from marina.core.json_text import parse_json, without_repeats
from marina.core.model import Specification, Variable
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import decode
from marina.runtime.files import read_file

Data = dict[str, Any]
Variables = Mapping[str, Variable]


def parse_object(text: str) -> Data:
    parsed = parse_json(text)
    if not isinstance(parsed, dict):
        raise Refusal(Cause.INVALID, 'The data must be one JSON object, such as {"cost": 120}.')
    return parsed


def json_data(text: str) -> Data:
    """Reads JSON or @FILE. That needs no model, which a key without the scope `read` cannot get."""
    if text.startswith("@"):
        text = decode(read_file(Path(text[1:]))) or " "
    return parse_object(text) if text else {}


def given_data(spec: Specification, variables: Variables, pairs: Sequence[str], text: str) -> Data:
    """Reads data from `text` (JSON or @FILE) and from pairs, which overwrite its variables."""
    for pair in pairs:
        if "=" not in pair:
            raise Refusal(Cause.INVALID, f'Give data as NAME=VALUE, not as "{pair}".')
    cells = without_repeats([(name, value) for name, _, value in (p.partition("=") for p in pairs)])
    emptied = dict.fromkeys(
        name for name, value in cells.items() if name in variables and not value
    )
    return json_data(text) | emptied | json_from_cells(spec, variables, cells)


def as_cells(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each simple value, with its name and text as they would be typed."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from as_cells(part, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for number, part in enumerate(value, 1):
            yield from as_cells(part, f"{name}[{number}]")
    elif isinstance(value, bool):
        yield name, str(value).lower()
    elif name:
        yield name, "" if value is None else f"{value:f}" if _is_plain(value) else str(value)


def _is_plain(value: object) -> bool:
    return isinstance(value, Decimal) and abs(value.adjusted()) < 50
