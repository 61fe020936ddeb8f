"""Reads and writes Excel workbooks (.xlsx)."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from marina.core.refusals import Cause, Refusal

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MOST_BYTES = 50 * 2**20  # unpacked, and again for the texts of all cells
MOST_CELLS = 2_000_000  # with the empty ones before and between them

_TEXT_FORMAT = "@"  # keeps it text when someone edits the cell
_ZEROS = re.compile(r"(0+)(?:\.(0+))?")
# XML cannot hold control characters, so a workbook writes them as _x000D_.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F)_")

Rows = list[tuple[int, list[str]]]  # each with its number


class NumberCell(str):
    """The text of a cell that holds a number, so that a point in it can only mark decimals."""

    __slots__ = ()


class ErrorCell(str):
    """What is wrong with a cell whose formula has failed, or has no stored result."""

    __slots__ = ()


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def read_sheets(data: bytes) -> dict[str, Rows]:
    """Reads the filled rows of each visible sheet as text. A formula gives its stored result."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile unpacks no more of a part than its entry declares.
            if sum(part.file_size for part in archive.infolist()) > MOST_BYTES:
                raise _too_large()
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            return _read_sheets(data)
    except Refusal:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        message = "This is no .xlsx workbook, or a damaged one. Save it again as .xlsx or as CSV."
        raise Refusal(Cause.INVALID, message) from error


def _read_sheets(data: bytes) -> dict[str, Rows]:
    sheets: dict[str, Rows] = {}
    cells = characters = 0
    # Results take a second reading, which goes only as far as the last formula.
    with_results = _rows(data, results=True)
    for title, line, formulas in _rows(data, results=False):
        results = formulas
        if any(cell.data_type == "f" for cell in formulas):
            results = next(row for *place, row in with_results if place == [title, line])
        texts = [_text(*pair) for pair in zip(results, formulas, strict=True)]
        cells += len(texts) or 1
        characters += sum(map(len, texts))
        if cells > MOST_CELLS or characters > MOST_BYTES:
            raise _too_large()
        if any(texts):
            sheets.setdefault(title, []).append((line, texts))
    return sheets


def _rows(data: bytes, results: bool) -> Iterator[tuple[str, int, Sequence[Any]]]:
    import openpyxl  # slow to import, and few processes need it

    book: Any = openpyxl.load_workbook(
        io.BytesIO(data), read_only=True, data_only=results, keep_links=False
    )
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some programs declare too few rows
            for line, row in enumerate(sheet.iter_rows(), 1):
                yield sheet.title, line, row


def _text(cell: Any, formula: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return ErrorCell(f"The cell {cell.coordinate} holds the error {value}.")
    if value is None and formula.data_type == "f" and cell.data_type == "n":
        advice = "Open the file in a spreadsheet program, and save it."
        return ErrorCell(f"The formula in {formula.coordinate} has no result. {advice}")
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return NumberCell(_number(value, cell.number_format))
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format:
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), str(value))


def _number(value: float, number_format: str) -> str:
    """Writes the 15 digits that Excel keeps, and the zeros that a format such as 000 adds."""
    exact = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    whole, _, decimals = f"{abs(exact):f}".partition(".")
    if zeros := _ZEROS.fullmatch(number_format):
        whole, decimals = whole.zfill(len(zeros[1])), decimals.ljust(len(zeros[2] or ""), "0")
    return "-" * (value < 0) + whole + (decimals and f".{decimals}")


def _too_large() -> Refusal:
    limits = f"{MOST_CELLS:,} cells and {MOST_BYTES >> 20} MB unpacked"
    return Refusal(Cause.LIMIT, f"A workbook may have {limits}. Split it, or save it as CSV.")


def write_workbook(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Writes one sheet, in which no text becomes a formula, a number or a date."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for position in range(1, len(columns) + 1):
        column = sheet.column_dimensions[get_column_letter(position)]
        column.width, column.number_format = 22, _TEXT_FORMAT  # which empty cells have too
    # One cell serves for all texts, since each is written before the next is asked for.
    text = WriteOnlyCell(sheet)
    text.number_format = _TEXT_FORMAT

    def cell_of(value: object) -> object:
        if not isinstance(value, str):
            return value
        text.value = _TO_ESCAPE.sub(lambda one: f"_x{ord(one[0]):04X}_", value)
        text.data_type = "s"
        return text if value else None

    for row in (columns, *rows):
        sheet.append(cell_of(value) for value in row)
    book.save(file := io.BytesIO())
    return file.getvalue()
