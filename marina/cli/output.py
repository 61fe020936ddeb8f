"""What commands print, and how they exit. Results go to stdout, and all else to stderr."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Protocol

import msgspec
import typer

from marina.core.refusals import Cause

# 2 is for a wrong command line.
EXIT_CODES = {
    Cause.INVALID: 1,
    Cause.LIMIT: 1,
    Cause.NOT_FOUND: 3,
    Cause.CONFLICT: 4,
    Cause.UNAUTHENTICATED: 5,
    Cause.FORBIDDEN: 5,
    Cause.UNAVAILABLE: 6,
    Cause.QUOTA: 7,
    Cause.RATE: 7,
}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?Z")
_encode = msgspec.json.Encoder(decimal_format="number").encode

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Record = Mapping[str, Any]
# A heading, and the path to its value in a record, such as "usage.open_cases".
Columns = Mapping[str, str]


def strip_controls(text: str) -> str:
    """Replaces control characters, so that other people's text cannot steer the terminal."""
    return _CONTROLS.sub(" ", text)


def _value(record: Record, path: str) -> Any:
    value: Any = record
    for name in path.split("."):
        value = (value or {}).get(name)
    return value


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "-"
    if value is None or value in ("", {}):
        return "-"
    if isinstance(value, dict):
        return strip_controls(_encode(value).decode())
    if moment := _MOMENT.fullmatch(str(value)):
        return f"{moment[1]} {moment[2]}Z"
    return strip_controls(str(value))


def print_json(value: object) -> None:
    """Prints a value as JSON.

    Decimals keep their digits, and what could steer a terminal is escaped.
    """
    lines = msgspec.json.format(_encode(value)).decode().split("\n")
    typer.echo("\n".join(_CONTROLS.sub(lambda c: f"\\u{ord(c[0]):04x}", line) for line in lines))


def print_rows(rows: Sequence[Sequence[Any]]) -> None:
    """Prints rows in columns, with numbers aligned right. No line is ever cut."""
    from rich.cells import cell_len

    columns = []
    for values in zip(*rows, strict=True):
        texts = [_text(value) for value in values]
        width = max(map(cell_len, texts))
        right = len(values) > 1 and all(type(value) is int for value in values[1:])
        padded = ((text, " " * (width - cell_len(text))) for text in texts)
        columns.append([pad + text if right else text + pad for text, pad in padded])
    typer.echo("\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True)))


def print_table(records: Iterable[Record], columns: Columns, as_json: bool, none: str) -> None:
    """Prints records as a table, or with all their fields as JSON.

    Prints `none` if there are none.
    """
    listed = list(records)
    if as_json:
        print_json(listed)
    elif not listed:
        tell(none)
    else:
        rows = ([_value(record, path) for path in columns.values()] for record in listed)
        print_rows([[heading.upper() for heading in columns], *rows])


def print_record(record: Record, fields: Columns, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print_rows([(f"{label}:", _text(_value(record, path))) for label, path in fields.items()])


def report(record: Record, sentence: str, as_json: bool) -> None:
    """Prints the result of a command that changed something: a sentence, or the record as JSON."""
    if as_json:
        print_json(record)
    else:
        typer.echo(strip_controls(sentence))


def tell(message: str) -> None:
    typer.echo("\n".join(map(strip_controls, message.splitlines())), err=True)


class Progress(Protocol):
    def __call__(self, done: float, total: float | None, label: str | None = None) -> None: ...


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Shows a progress bar, on a terminal only. It pulses until it is given a total."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        *(progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()),
    )
    hidden = not console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(label, total=None)

        def advance(done: float, total: float | None, label: str | None = None) -> None:
            bar.update(task, completed=done, total=total, description=label)

        yield advance
