"""Workbooks and named encodings, in every reader of tables."""

import io
import zipfile
from datetime import date

import openpyxl
import pytest

from marina.analysis.planning import read_costs
from marina.cli.case_data.rows import Layout, read_rows
from marina.core.reader import read_specifications
from marina.core.refusals import Refusal
from marina.core.spreadsheets import read_table, to_unicode
from marina.core.workbooks import write_workbook
from marina_router.services.resourcing.imports import read_people
from testbed.models import model, net
from tests.cli.test_launching_files import CLEAN, DATA, ORDER, launched


def workbook(formats=None, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for place, number_format in (formats or {}).items():
        sheet[place].number_format = number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_sheet(xml):
    source, file = zipfile.ZipFile(io.BytesIO(workbook())), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as changed:
        for name in source.namelist():
            changed.writestr(name, xml if name.endswith("sheet1.xml") else source.read(name))
    return file.getvalue()


def sheet_xml(rows):
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    return f'<worksheet xmlns="{namespace}"><sheetData>{rows}</sheetData></worksheet>'


def test_a_workbook_and_a_named_encoding_launch_what_the_clean_file_does(marina, client, tmp_path):
    client.specifications.upload(ORDER)
    orders = [["Orders"], [], ["Name", "Price", "Count", "Day"]]
    orders += [["Zoë ", 1250.5, 1000, date(2030, 1, 31)], [], ["Ada", "0,50", 2.0, "2030-02-01"]]
    (tmp_path / "a").write_bytes(workbook(Notes=[["Read me"]], Orders=orders))
    (tmp_path / "b").write_bytes(CLEAN.encode("cp1252"))
    launch = ("cases", "launch", "order", "--from")
    marina(*launch, tmp_path / "a")
    assert "Name its encoding" in marina(*launch, tmp_path / "b", code=1)
    marina(*launch, tmp_path / "b", "--encoding", "Windows-1252", "--batch", "second")
    assert launched(client) == DATA * 2


def test_a_number_cell_has_one_reading_and_keeps_the_zeros_that_it_shows():
    costs = workbook(Costs=[["task", "cost"], ["A", 1.234], ["B", 0.1 + 0.2], [7, "2,5"]])
    assert [(one.task, one.cost) for one in read_costs(costs)] == [
        *(("A", 1.234), ("B", 0.3), ("7", 2.5))
    ]
    inputs = {"code": "string", "rate": "string", "paid": "boolean"}
    [spec] = read_specifications(model(net("N", "start > A > end", inputs=inputs)).encode())
    file = workbook({"A2": "000", "B2": "0.00"}, S=[[*inputs], [7, 0.1, "Ja"], ["a", "b", False]])
    rows, _ = read_rows(file, spec, Layout())
    assert [[*row.data.values()] for row in rows] == [["007", "0.10", True], ["a", "b", False]]


def test_people_from_a_european_excel(client):
    text = "login;name;administrator;launches\r\nzoe;Zoë Çelik;NEE;ja\r\n"
    client.people.import_file(text.encode("cp1252"), encoding="windows-1252")
    client.people.import_file(workbook(S=[["login", "administrator"], ["bo", "Ja"]]))
    found = {one.login: (one.name, one.administrator) for one in client.people.list()}
    assert (found["zoe"], found["bo"][1]) == (("Zoë Çelik", False), True)
    with_mark = to_unicode(text.encode("utf-8-sig"), "windows-1252")
    assert read_people(with_mark).people[0].name == "Zoë Çelik"
    with pytest.raises(Refusal, match="no encoding"):
        to_unicode(b"a", "punycode")


def test_formulas_among_plain_rows_give_their_stored_results():
    cells = ("<v>1</v>", "<f>A2+1</f><v>2</v>", "<v>3</v>", "<v>4</v>", "<f>A5+1</f><v>5</v>")
    source = zipfile.ZipFile(io.BytesIO(workbook(Other=[["b"], [7]], Costs=[["a"]])))
    rows = "".join(f'<row r="{n}"><c r="A{n}">{one}</c></row>' for n, one in enumerate(cells, 2))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as changed:
        for name in source.namelist():
            added = rows if name.endswith("sheet3.xml") else ""
            text = source.read(name).decode().replace("</sheetData>", f"{added}</sheetData>")
            changed.writestr(name, text)
    assert [row.cells["a"] for row in read_table(file.getvalue(), ["a"]).rows] == [*"12345"]


def test_text_stays_text_in_a_written_workbook():
    texts = ["=1+1", "0.10", "007", "1-2", "#N/A", "<r>x</r>", "a\x01b", "_x000A_", "TRUE"]
    file = write_workbook(["text", "count"], [(text, 3) for text in texts])
    _, *rows = openpyxl.load_workbook(io.BytesIO(file)).active.rows
    assert {(text.data_type, count.value) for text, count in rows} == {("s", 3)}
    assert [row.cells["text"] for row in read_table(file, ["text"]).rows] == texts


def test_what_is_typed_into_an_empty_cell_of_a_written_workbook_stays_text():
    file = write_workbook(["login", "password", "name"], [("ada", "", "Ada")])
    sheet = openpyxl.load_workbook(io.BytesIO(file)).active
    assert [cell.value for cell in sheet[2]] == ["ada", None, "Ada"]
    assert sheet["A2"].number_format == sheet.column_dimensions["B"].number_format == "@"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: workbook(A=[["a"], [1]], B=[["a"], [2]]), '"A" and "B" both fit'),
        (lambda: workbook(A=[["a"], ["=1+1"]]), "Line 2: The formula in A2 has no result"),
        (lambda: workbook(A=[["a"], ["#REF!"]]), "A2 holds the error #REF!"),
        (lambda: workbook(A=[["a"]])[:-30], "damaged"),
        (lambda: b"\xd0\xcf\x11\xe0", "old .xls"),
        (lambda: with_sheet(" " * 2**26), "may have"),
        (lambda: with_sheet(sheet_xml('<row r="999999999"/>')), "may have"),
        (lambda: with_sheet(sheet_xml('<row><c r="XFD1"/></row>' * 9)), "may have"),
        (lambda: with_sheet('<!DOCTYPE a [<!ENTITY b "c">]>' + sheet_xml("&b;")), "damaged"),
    ],
)
def test_a_workbook_that_cannot_be_read_is_refused_with_its_cause(make, message, monkeypatch):
    monkeypatch.setattr("marina.core.workbooks.MOST_CELLS", 50_000)
    with pytest.raises(Refusal, match=message):
        read_table(make(), ["a"])
