import pytest

from marina.core.refusals import Refusal
from marina.core.spreadsheets import read_table

COLUMNS = ("name", "full_name", "cost")
CLEAN = 'name,full_name\nzoë,"Doe, Z."\nbob,\n'
ROWS = [{"name": "zoë", "full_name": "Doe, Z."}, {"name": "bob", "full_name": ""}]


def read(data):
    return read_table(data if isinstance(data, bytes) else data.encode(), COLUMNS, ["name"])


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,\n", ",,\n")),
        *(f"name{s}full_name\nzoë{s}Doe, Z.\nbob" for s in ";\t|"),
        "sep=:\nname:full_name\nzoë:Doe, Z.\nbob:",
        'Name\nA "list", of people\n\n NAME , Full Name\n zoë , "Doe, Z." \nbob\n\x1a',
        ',,\n,name,full-name\n,zoë,"Doe, Z."\n,name,full-name\n,bob,',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(data):
    assert [row.cells for row in read(data).rows] == ROWS


def test_rows_know_their_lines_and_keep_unknown_columns():
    table = read('People\n\nname,Remark\na,"two\nlines"\n\nb,')
    assert (table.header_line, table.columns) == (3, ["name", "Remark"])
    assert [(row.line, row.cells["Remark"]) for row in table.rows] == [(4, "two\nlines"), (7, "")]


def test_columns_that_differ_only_in_case_are_told_apart():
    assert read_table(b"a,A\n1,2", ["A", "a"]).rows[0].cells == {"a": "1", "A": "2"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2", "no header row. Its columns can be: name, full_name, cost"),
        (b"cost\n1", 'Line 1: The column "name" is missing'),
        (b"name,Name\n1,2", 'Line 1: The column "name" appears twice'),
        (b"name\na,b", "Line 2: The row has 2 cells, but the header has 1"),
        (b'name\na\n"b\nc', "Line 3: A quote is opened and never closed"),
        (CLEAN.encode("cp1252"), "Line 2: The text is not UTF-8"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(data, message):
    with pytest.raises(Refusal, match=message):
        read(data)


def numbers(separator, *cells):
    table = read(f"name{separator}cost\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells))
    return [row["cost"] for row in table.numbers(["cost"])]


def test_numbers_are_read_in_either_notation():
    assert numbers(";", "1,5", "1.234,5", "1 234", "1.500", "0,125") == [
        1.5,
        1234.5,
        1234,
        1500,
        0.125,
    ]
    assert numbers(";", "1.5", "1,500", "2e3", ".5") == [1.5, 1500, 2000, 0.5]
    assert numbers(",", "1.500") == [1.5]


@pytest.mark.parametrize(("separator", "cell"), [(";", "1.500"), (";", "1,500"), (",", "1,500")])
def test_a_number_that_could_be_either_is_refused(separator, cell):
    with pytest.raises(Refusal, match=r"Line 2: .* could be 1\.5 or 1500"):
        numbers(separator, cell)
