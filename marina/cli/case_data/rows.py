"""The rows of a workbook, CSV or JSON Lines file, each as the data of one case."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from marina.cli.case_data.arguments import Data, parse_object
from marina.cli.case_data.number_formats import Column, Conventions
from marina.core.datatypes import from_json, json_from_cells, to_json
from marina.core.datatypes.cells import column_names, column_shape
from marina.core.model import Specification
from marina.core.refusals import Cause, Fault, Refusal
from marina.core.spreadsheets import Table, fold, read_table, refusal_at, text_of_table

_REFERENCE = "reference"
_TOTAL = re.compile(r"(grand|sub)?(totals?|totaal|sum|summe|gesamt):?")

# A line's number, and how to get its data and its reference, which may be refused.
_Entry = tuple[int, Callable[[], tuple[Data, str]]]


@dataclass(frozen=True)
class Layout:
    """What the user has said about the file."""

    conventions: Conventions = field(default_factory=Conventions)
    key: str = ""  # the column of references
    ignored: tuple[str, ...] = ()

    def ignores(self, column: str) -> bool:
        return fold(column) in map(fold, self.ignored)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    data: Data
    reference: str


def read_rows(content: bytes, spec: Specification, layout: Layout) -> tuple[list[Row], list[Fault]]:
    """Returns the valid rows, and the faults of the others.

    A fault of the whole file is refused.
    """
    text, inputs = text_of_table(content), spec.root.inputs
    key = layout.key or ("" if _REFERENCE in map(fold, inputs) else _REFERENCE)
    if re.match(r"\s*\[\s*[{\]]", text):
        raise refusal_at(0, "This is a JSON array. Put each object on a line of its own.")
    if re.match(r"\s*\{", text):
        entries = _json_entries(text, spec, layout, key)
    else:
        entries = _table_entries(content, spec, layout, key)
    rows, faults = [], []
    for line, read in entries:
        try:
            data, reference = read()
            # There and back, so that equal values are equal however they were written.
            data = to_json(spec, inputs, from_json(spec, inputs, spec.root.id, data))
            rows.append(Row(line, data, reference))
        except Refusal as refusal:
            told = refusal.faults or (Fault(refusal.message),)
            faults += [Fault(fault.message, fault.field, line) for fault in told]
    return rows, faults


def _json_entries(text: str, spec: Specification, layout: Layout, key: str) -> Iterator[_Entry]:
    def read(line: str) -> tuple[Data, str]:
        data = {name: one for name, one in parse_object(line).items() if not layout.ignores(name)}
        reference = data.get(key) if key in spec.root.inputs else data.pop(key, None)
        if type(reference) not in (str, int) and (reference is not None or layout.key):
            raise Refusal(Cause.INVALID, f'"{key}" must be a text that names the case.')
        return data, "" if reference is None else str(reference).strip()

    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line.strip():
            yield number, partial(read, line)


def _table_entries(
    content: bytes, spec: Specification, layout: Layout, key: str
) -> Iterator[_Entry]:
    inputs = spec.root.inputs
    names = column_names(spec, inputs)
    key = next((name for name in names if fold(name) == fold(key)), key)
    others = [name.replace(".", "/") for name in names] + [n.replace("[1]", "") for n in names]
    expected = list(dict.fromkeys([*names, *filter(None, [key]), *others]))
    table = read_table(content, expected, [key] if layout.key else [])
    _refuse_totals(table)
    of_data = [c for c in table.columns if (c != key or c in names) and not layout.ignores(c)]
    columns = {name: _column(table, name, spec, layout) for name in of_data}
    shown = {convention for column in columns.values() for convention in column.shown_by_cells}

    def read(cells: dict[str, str]) -> tuple[Data, str]:
        plain = {name: column.plain(cells[name], shown) for name, column in columns.items()}
        return json_from_cells(spec, inputs, plain, plain_numbers=True), cells.get(key, "")

    return ((row.line, partial(read, row.cells)) for row in table.rows)


def _refuse_totals(table: Table) -> None:
    """Refuses a last row of totals, which could fit the model as well as any other row."""
    for row in table.rows[1:][-1:]:
        column, cell = next(((name, text) for name, text in row.cells.items() if text), ("", ""))
        if _TOTAL.fullmatch(fold(cell)) and all(r.cells[column] != cell for r in table.rows[:-1]):
            advice = "Remove it, or move it up if it is a case."
            raise refusal_at(row.line, f'"{cell}" looks like a row of totals. {advice}')


def _column(table: Table, name: str, spec: Specification, layout: Layout) -> Column:
    try:
        shape = column_shape(spec, spec.root.inputs, name)
    except Refusal as refusal:
        advice = f'To leave the column out, add --ignore "{name}".'
        raise refusal_at(table.header_line, f"{refusal} {advice}", name) from None
    # Where commas part the cells, they do not mark decimals.
    usual = "point" if table.separator == "," and len(table.columns) > 1 else ""
    return Column(name, shape, (row.cells[name] for row in table.rows), layout.conventions, usual)
