"""Reads a table as people and spreadsheets save it: a workbook, or CSV with any usual separator.

The header is the row that names the most expected columns, so titles above it do no harm.
"""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import webencodings

from marina.core.refusals import Refusal, invalid_input
from marina.core.workbooks import ErrorCell, NumberCell, is_workbook, read_sheets

YES, NO = ("yes", "ja"), ("no", "nee")

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_HEADER_WITHIN_LINES = 50
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"  # also one with a password
_INVISIBLE = re.compile("[\u200b\u2060\ufeff\x1a]")
_GROUPING = re.compile(r"(?<=\d)[ '\u2019\xa0\u202f](?=\d{3}\b)")
# How a number is written where the decimal mark is a point, and where it is a comma.
_NOTATIONS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:\{group}\d{{3}})+|\d+|(?=\{mark}\d))"
        rf"(?:\{mark}\d*)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]  # by column, trimmed; every column of the table is there


@dataclass(frozen=True, slots=True)
class Table:
    columns: list[str]  # the expected ones as the caller spells them, the others as the file does
    rows: list[Row]
    header_line: int
    separator: str  # empty for a workbook

    def numbers(self, columns: Sequence[str]) -> list[dict[str, float]]:
        """For each row, the numbers in those of these columns that it fills.

        `1,5` and `1.5` are both one and a half. `1,500` is read as the other numbers suggest.
        """
        readings = [
            {name: _readings(row, name) for name in columns if row.cells.get(name)}
            for row in self.rows
        ]
        marks = {mark for row in readings for r in row.values() if len(r) == 1 for mark in r}
        return [
            {name: self._choose(row, name, reading, marks) for name, reading in found.items()}
            for row, found in zip(self.rows, readings, strict=True)
        ]

    def _choose(self, row: Row, column: str, readings: dict[str, float], marks: set[str]) -> float:
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if len(marks) == 1:
            return readings[next(iter(marks))]
        if not marks and self.separator == "," and "," not in row.cells[column]:
            return readings["."]
        low, high = sorted(readings.values())
        problem = f'{column} "{row.cells[column]}" could be {low:g} or {high:g}'
        advice = "Leave out the thousands separator, or add a fourth decimal."
        raise refusal_at(row.line, f"{problem}. {advice}", column)


def refusal_at(line: int, problem: str, column: str = "") -> Refusal:
    message = f"Line {line}: {problem}" if line else problem
    return invalid_input(message, column, line)


def to_unicode(data: bytes, encoding: str) -> bytes:
    """Recodes text from the encoding that its user has named, if any, to what `decode` reads.

    A workbook, XML and text with a byte order mark say for themselves how they are encoded.
    """
    if not encoding or is_workbook(data) or data.startswith((_OLD_WORKBOOK, b"<?xml")):
        return data
    if not (known := encoding.isascii() and webencodings.lookup(encoding)):
        examples = "utf-8, windows-1252, iso-8859-15 or macintosh"
        raise refusal_at(0, f'There is no encoding "{encoding[:40]}". Name one such as {examples}.')
    try:
        text: str = webencodings.decode(data, known, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refusal_at(line, f"The text is not {known.name}.") from None
    return text.encode()


def decode(data: bytes, advice: str = "Save the file as UTF-8.") -> str:
    """Decodes UTF-8, UTF-16 or UTF-32. Older code pages are refused: they cannot be told apart."""
    if is_workbook(data):
        raise refusal_at(0, "This is a workbook, not text.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refusal_at(line, f"The text is not UTF-8. {advice}") from None


def text_of_table(data: bytes) -> str:
    """Decodes a file that may be a table. A workbook has no text."""
    if data.startswith(_OLD_WORKBOOK):
        problem = "This workbook is in the old .xls format, or has a password."
        raise refusal_at(0, f'{problem} Save it as .xlsx without one, or as "CSV UTF-8".')
    advice = 'Name its encoding, such as windows-1252, or save the file as "CSV UTF-8".'
    return "" if is_workbook(data) else decode(data, advice)


def fold(name: str) -> str:
    """Normalises a name's letter case and accents, and drops its spaces and hyphens."""
    return re.sub(r"[\s_\-]+", "", unicodedata.normalize("NFKC", _trim(name)).casefold())


def read_table(data: bytes, expected: Sequence[str], required: Sequence[str] = ()) -> Table:
    """Reads a table. `expected` lists the columns that the caller knows; others are kept too."""
    known = _Columns(expected)
    if is_workbook(data):
        records, separator = _sheet_records(data, known), ""
    else:
        text = text_of_table(data)
        declared = _SEPARATOR_LINE.match(text)
        lines = io.StringIO(text, newline=None).readlines()
        line, separator = _find_header(lines, declared[1] if declared else _SEPARATORS, known)
        records = _records(lines, line, separator)
    line, header = next(records)
    names = [known.find(cell) or cell for cell in header]
    _check_header(line, names, required)
    rows = [_row(at, names, cells) for at, cells in records if any(cells) and cells != header]
    return Table([name for name in names if name], rows, line, separator)


class _Columns:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._folded: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            self._folded.setdefault(fold(name), []).append(name)

    def find(self, cell: str) -> str | None:
        alike = self._folded.get(fold(cell), [])
        return alike[0] if len(alike) == 1 else cell if cell in alike else None

    def count_in(self, cells: list[str]) -> int:
        return len({self.find(_trim(cell)) for cell in cells} - {None})

    def no_header(self, is_empty: bool) -> Refusal:
        found = "is empty" if is_empty else "has no header row"
        return refusal_at(0, f"The file {found}. Its columns can be: {', '.join(self.names)}.")


def _sheet_records(data: bytes, known: _Columns) -> Iterator[tuple[int, list[str]]]:
    """Yields the rows of the sheet whose header names the most columns, from that header on."""
    sheets = read_sheets(data)
    scores = {
        title: [known.count_in(cells) for _, cells in rows[:_HEADER_WITHIN_LINES]]
        for title, rows in sheets.items()
    }
    if not (best := max(map(max, scores.values()), default=0)):
        raise known.no_header(is_empty=not sheets)
    title, *others = (title for title, found in scores.items() if best in found)
    if others:
        problem = f'The sheets "{title}" and "{others[0]}" both fit.'
        raise refusal_at(0, f"{problem} Hide or remove the one that is not meant.")
    rows = sheets[title][scores[title].index(best) :]
    width = len(rows[0][1])
    for line, cells in rows:
        if error := next((cell for cell in cells if isinstance(cell, ErrorCell)), None):
            raise refusal_at(line, error)
        if stray := next(filter(None, map(_trim, cells[width:])), None):
            raise refusal_at(line, f'"{stray[:40]}" stands in a column without a header.')
        trimmed = [cell if isinstance(cell, NumberCell) else _trim(cell) for cell in cells]
        yield line, trimmed[:width]


def _find_header(lines: list[str], separators: str, known: _Columns) -> tuple[int, str]:
    best, place = 0, None
    filled = ((at, line) for at, line in enumerate(lines, 1) if line.strip())
    for at, line in islice(filled, _HEADER_WITHIN_LINES):
        for separator in separators:
            cut = line[: csv.field_size_limit()]
            cells = next(csv.reader([cut], delimiter=separator, skipinitialspace=True))
            score = known.count_in(cells)
            if score > best:
                best, place = score, (at, separator)
    if place is None:
        raise known.no_header(is_empty=not "".join(lines).strip())
    return place


def _records(lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    # A quote that is never closed swallows the rest of the file, and so this added line too.
    body = [*lines[first - 1 :], "\n"]
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
    line = first
    try:
        for cells in reader:
            if cells and reader.line_num == len(body):
                raise refusal_at(line, "A quote is opened and never closed.")
            yield line, [_trim(cell) for cell in cells]
            line = first + reader.line_num
    except csv.Error:
        raise refusal_at(line, "A cell is too long. Is a quote left open?") from None


def _check_header(line: int, names: list[str], required: Sequence[str]) -> None:
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise refusal_at(line, f'The column "{name}" appears twice.', name)
        seen.add(name)
    for name in required:
        if name not in seen:
            found = ", ".join(filter(None, names))
            raise refusal_at(line, f'The column "{name}" is missing. The header has: {found}.')


def _row(line: int, names: list[str], cells: list[str]) -> Row:
    if any(cells[len(names) :]):
        problem = f"The row has {len(cells)} cells, but the header has {len(names)}."
        raise refusal_at(line, f"{problem} Put quotes around a value that holds the separator.")
    cells += [""] * (len(names) - len(cells))
    return Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if name})


def _trim(cell: str) -> str:
    return _INVISIBLE.sub("", cell).strip()


def number_readings(cell: str) -> dict[str, str]:
    """The number, written plainly, under each decimal mark that the cell can have."""
    if isinstance(cell, NumberCell):
        return dict.fromkeys(_NOTATIONS, cell)
    text = _GROUPING.sub("", cell).replace("\u2212", "-")
    return {
        mark: text.replace("," if mark == "." else ".", "").replace(",", ".")
        for mark, notation in _NOTATIONS.items()
        if notation.fullmatch(text)
    }


def _readings(row: Row, column: str) -> dict[str, float]:
    readings = {mark: float(text) for mark, text in number_readings(row.cells[column]).items()}
    if not readings or not all(map(math.isfinite, readings.values())):
        problem = f'{column} must be a number, but is "{row.cells[column][:40]}".'
        raise refusal_at(row.line, problem, column)
    return readings
