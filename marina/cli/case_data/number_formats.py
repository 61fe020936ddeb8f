"""Numbers and dates as spreadsheets write them, turned into the way that XML does.

`1.250` and `01/02/2030` each have two readings. An option settles which holds, or else the other
values in the column do. If neither does, the cell is refused.
"""

import contextlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from marina.core.datatypes.error_messages import shown
from marina.core.datatypes.shapes import Simple
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import number_readings
from marina.core.workbooks import NumberCell

Readings = dict[str, str]  # convention -> the plain text under it

_DATE = re.compile(r"(\w{1,9})[-./ ] ?(\w{1,9})[-./, ] ?(\d{1,4})(?:[ T]+(\d.*))?")
_EITHER_WAY = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y")
_DATE_FORMATS = {"dmy": ("%d-%m-%Y", *_EITHER_WAY), "mdy": ("%m-%d-%Y", *_EITHER_WAY)}
_MIDNIGHT = re.compile(r"0?0:00(:00(\.0+)?)?")
_MARKS = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class Conventions:
    decimal: str = ""  # point or comma
    dates: str = ""  # dmy or mdy


class Column:
    """Reads the numbers or dates of one column. `usual_decimal` applies if nothing else decides."""

    def __init__(
        self, name: str, shape: Simple, cells: Iterable[str], told: Conventions, usual_decimal: str
    ) -> None:
        self._name, self._shape, self._usual = name, shape, ""
        self._read: Callable[[str], Readings] = lambda _: {}
        self._told = self._option = ""
        if shape.kind in ("integer", "decimal", "float"):
            self._read, self._told, self._usual = _numbers, told.decimal, usual_decimal
            self._option = "--decimal point or --decimal comma"
        elif shape.base in ("date", "dateTime"):
            self._read, self._told = self._dates, told.dates
            self._option = "--dates dmy or --dates mdy"
        typed = {cell for cell in cells if not isinstance(cell, NumberCell)}
        self._readings = {cell: self._read(cell) for cell in typed}
        self.shown_by_cells = {next(iter(r)) for r in self._readings.values() if len(r) == 1}

    def plain(self, cell: str, shown_elsewhere: set[str]) -> str:
        """Rewrites a cell in XML's notation.

        One that is no number or date is left for its type to check.
        """
        if isinstance(cell, NumberCell):
            return re.sub(r"\.0*$", "", cell) if self._shape.kind == "integer" else str(cell)
        readings = self._readings[cell]
        if not readings:
            return cell
        what = f"<{self._name}> {shown(cell)}"
        if self._told and self._told not in readings:
            option = self._option.split()[0]
            raise Refusal(Cause.INVALID, f"{what} does not go with {option} {self._told}.")
        meanings = {self._meaning(text) for text in readings.values()}
        convention = self._told or self._inferred(cell, shown_elsewhere)
        if len(meanings) > 1 and not convention:
            either = " or ".join(sorted(map(str, meanings)))
            raise Refusal(Cause.INVALID, f"{what} could be {either}. Say which: {self._option}.")
        text = readings.get(convention) or next(iter(readings.values()))
        if self._shape.kind in ("integer", "decimal") and "e" in text.lower():
            text = _in_full(text, what)
        return re.sub(r"\.0*$", "", text) if self._shape.kind == "integer" else text

    def _inferred(self, cell: str, shown_elsewhere: set[str]) -> str:
        if self.shown_by_cells:
            return next(iter(self.shown_by_cells)) if len(self.shown_by_cells) == 1 else ""
        return "" if "," in cell or "comma" in shown_elsewhere else self._usual

    def _meaning(self, text: str) -> object:
        with contextlib.suppress(ArithmeticError):
            return Decimal(text)
        return text

    def _dates(self, cell: str) -> Readings:
        if not (parts := _DATE.fullmatch(cell)):
            return {}
        clock = parts[4] or ""
        if self._shape.base == "date" and _MIDNIGHT.fullmatch(clock):
            clock = ""
        clock = clock and "T" + re.sub(r"^\d:", r"0\g<0>", clock)
        days = {name: _day("-".join(parts.groups()[:3]), name) for name in _DATE_FORMATS}
        return {name: day + clock for name, day in days.items() if day}


def _in_full(text: str, what: str) -> str:
    with contextlib.suppress(ArithmeticError):
        if -100 < int((number := Decimal(text)).as_tuple().exponent) <= 0:
            return f"{number:f}"
    advice = "A spreadsheet may have cut off digits. Write the number in full"
    raise Refusal(Cause.INVALID, f"{what} has an exponent. {advice}.")


def _day(text: str, convention: str) -> str:
    for layout in _DATE_FORMATS[convention]:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, layout).date().isoformat()
    return ""


def _numbers(cell: str) -> Readings:
    return {_MARKS[mark]: text for mark, text in number_readings(cell).items()}
