"""Files that the browser saves and never shows."""

import csv
import io
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from starlette.responses import Response

from marina.core import workbooks

_FORMULA_STARTS = ("=", "+", "-", "@")


def download(name: str, content: bytes, media_type: str = "application/octet-stream") -> Response:
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "content-security-policy": "default-src 'none'; sandbox",
    }
    return Response(content, headers=headers, media_type=media_type)


def spreadsheet(name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
    """A workbook or a CSV file, as the name says, in which no text becomes a formula."""
    if name.endswith(".xlsx"):
        return download(name, workbooks.write_workbook(columns, rows), workbooks.MEDIA_TYPE)
    text = io.StringIO()
    # Every text is quoted, so a spreadsheet that splits at semicolons finds no new cell in it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_escape_formula(cell) for cell in row] for row in (columns, *rows))
    return download(name, text.getvalue().encode("utf-8-sig"), "text/csv")


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell
