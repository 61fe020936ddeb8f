"""Reads people from a spreadsheet, or from the organisation export of YAWL's resource service."""

import re
import unicodedata
from collections.abc import Set
from typing import NamedTuple

from marina.core.documents import Element, drop_namespaces, local_name, parse
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import NO, YES, Row, Table, fold, read_table, refusal_at
from marina.store.people import Kind
from marina_router.services.resourcing.edits import PARENT_KINDS, PersonEntry, UnitEntry

FILE_BYTES = 10 * 1024 * 1024
PLURALS = {
    Kind.ROLE: "roles",
    Kind.POSITION: "positions",
    Kind.CAPABILITY: "capabilities",
    Kind.GROUP: "groups",
}
COLUMNS = ["login", "name", "email", "password", "administrator", "launches", *PLURALS.values()]
_OTHER_NAMES = {
    **dict.fromkeys(("user name", "user id", "user"), "login"),
    **{kind.value: plural for kind, plural in PLURALS.items()},
    "full name": "name",
    "email address": "email",
    "admin": "administrator",
    "first name": "first name",
    "last name": "last name",
}
_YES, _NO = {*YES, "y", "j", "true", "1", "x"}, {*NO, "n", "false", "0", "-"}
_BETWEEN_NAMES = re.compile(r"[;|\n]")
_DISARMED_FORMULA = re.compile("^'(?=[-+=@])")  # as the portal's own export writes it
_BEGINS_AS_XML = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*<")
# Kind -> its path in the export, the tag of its name, and that of its parent's id.
_EXPORTED = {
    Kind.ROLE: ("roles/role", "name", "belongsToID"),
    Kind.GROUP: ("orggroups/orggroup", "groupName", "belongsToID"),
    Kind.POSITION: ("positions/position", "title", "orggroupid"),
    Kind.CAPABILITY: ("capabilities/capability", "name", ""),
}


Names = Set[tuple[Kind, str]]  # of units, folded


class Listing(NamedTuple):
    people: list[PersonEntry]
    units: list[UnitEntry]
    ignored_columns: list[str]


def read_people(data: bytes, known: Names = frozenset()) -> Listing:
    """Read the people and units in a file.

    What the file leaves empty is left out of its entries, and so stays as it is.
    """
    if len(data) > FILE_BYTES:
        raise Refusal(Cause.LIMIT, f"A file of people may be {FILE_BYTES >> 20} MB at most.")
    return _from_export(data) if _BEGINS_AS_XML.match(data) else _from_table(data, known)


def _from_table(data: bytes, known: Names) -> Listing:
    table = read_table(data, [*COLUMNS, *_OTHER_NAMES])
    columns = [_OTHER_NAMES.get(column, column) for column in table.columns]
    if "login" not in columns:
        listed = ", ".join(COLUMNS)
        raise refusal_at(table.header_line, f'There is no column "login". Known are: {listed}.')
    for column in COLUMNS:
        if columns.count(column) > 1:
            raise refusal_at(table.header_line, f'Two columns mean "{column}".', column)
    ignored = [column for column in columns if column not in (*COLUMNS, *_OTHER_NAMES)]
    names = _NameReader(table, known)
    return Listing([_from_row(row, names) for row in table.rows], [], ignored)


def _filled_cells(row: Row) -> dict[str, str]:
    return {
        _OTHER_NAMES.get(column, column): unicodedata.normalize(
            "NFC", _DISARMED_FORMULA.sub("", text)
        )
        for column, text in row.cells.items()
        if text
    }


class _NameReader:
    """Tells whether the commas in a cell stand between names or within one."""

    def __init__(self, table: Table, known: Names) -> None:
        self._is_comma_file = table.separator == ","
        self._known = known | {
            (kind, fold(name))
            for cells in map(_filled_cells, table.rows)
            for kind, plural in PLURALS.items()
            for name in _BETWEEN_NAMES.split(cells.get(plural, ""))
            if "," not in name or name != cells[plural]
        }

    def split(self, kind: Kind, cell: str) -> list[str]:
        """Split a cell by the names that are known, or else by the file's separator."""
        if _BETWEEN_NAMES.search(cell) or (kind, fold(cell)) in self._known:
            return _BETWEEN_NAMES.split(cell)
        parts = cell.split(",")
        are_known = all((kind, fold(part)) in self._known for part in parts)
        return parts if are_known or self._is_comma_file else [cell]


def _from_row(row: Row, names: _NameReader) -> PersonEntry:
    cells = _filled_cells(row)

    def answer(column: str) -> bool | None:
        if (word := cells.get(column, "no").lower()) not in _YES | _NO:
            raise refusal_at(row.line, f'"{column}" must be yes or no, but is "{word}".', column)
        return word in _YES if column in cells else None

    in_parts = f"{cells.get('first name', '')} {cells.get('last name', '')}".strip()
    return PersonEntry(
        login=cells.get("login", ""),
        name=" ".join((cells.get("name") or in_parts).split()) or None,
        email="" if cells.get("email") == "-" else cells.get("email"),
        password=cells.get("password", ""),
        keeps_password=True,
        administrator=answer("administrator"),
        launches=answer("launches"),
        units={
            kind: names.split(kind, cells[plural])
            for kind, plural in PLURALS.items()
            if plural in cells
        },
        line=row.line,
    )


def split_names(cell: str) -> list[str]:
    """Split a list of names. Commas separate only where nothing else does."""
    return _BETWEEN_NAMES.split(cell) if _BETWEEN_NAMES.search(cell) else cell.split(",")


def joined_names(names: list[str]) -> str:
    return "; ".join(names) + ";" * (len(names) == 1 and "," in names[0])


def _from_export(data: bytes) -> Listing:
    root = parse(data, FILE_BYTES)
    drop_namespaces(root)
    if root.tag != "orgdata":
        problem = f"An organisation export begins with <orgdata>, not <{local_name(root)}>."
        raise refusal_at(root.sourceline or 1, problem)
    names = {
        (kind, unit.get("id", "")): _text(unit, name)
        for kind, (path, name, _) in _EXPORTED.items()
        for unit in root.iterfind(path)
    }
    units = [
        UnitEntry(
            kind=kind,
            name=_text(unit, name),
            parent=parent and names.get((PARENT_KINDS[kind], _text(unit, parent)), ""),
            reports_to=names.get((Kind.POSITION, _text(unit, "reportstoid")), ""),
            alias=unit.get("id", ""),
        )
        for kind, (path, name, parent) in _EXPORTED.items()
        for unit in root.iterfind(path)
        if fold(_text(unit, name))
    ]
    people = [_participant(one, names) for one in root.iterfind("participants/participant")]
    return Listing(people, units, [])


def _participant(element: Element, names: dict[tuple[Kind, str], str]) -> PersonEntry:
    def units(kind: Kind) -> list[str]:
        ids = ((unit.text or "").strip() for unit in element.iterfind(_EXPORTED[kind][0]))
        return [names[kind, id] for id in ids if (kind, id) in names]

    administrator, privileges = _text(element, "isAdministrator"), _text(element, "privileges")

    return PersonEntry(
        login=_text(element, "userid"),
        name=f"{_text(element, 'firstname')} {_text(element, 'lastname')}".strip() or None,
        email=_text(element, "email") or None,
        yawl_digest=_text(element, "password"),
        keeps_password=True,
        administrator=administrator.lower() == "true" if administrator else None,
        launches="1" in privileges[6:8] if privileges else None,  # "manage cases", or all of them
        units={kind: units(kind) for kind in Kind if units(kind)},
        alias=element.get("id", ""),
        line=element.sourceline or 0,
    )


def _text(element: Element, tag: str) -> str:
    return " ".join(element.findtext(tag, "").split())
