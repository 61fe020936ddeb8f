"""Search through the index gives what reading every case would."""

import operator
import random
import re
from decimal import Decimal

import pytest
from sqlalchemy import update

from marina.core.documents import escape, parse
from marina.core.search_terms import parse_content, terms_of
from marina.store import content_search, search, search_index, tables
from marina.store.connect import open_database
from marina.store.migrate import migrate
from marina.store.search import OPEN_STATES, CaseFilter, ItemFilter
from marina.store.search_index import Entry, write_entries
from tests.rest.test_search import fill, paged, random_rows, sometimes

# As it may be written, and without capitals and accents.
PLAIN = {
    "Jansen": "jansen",
    "JANSSEN": "janssen",
    "Jan": "jan",
    "Ja\u0301n": "jan",
    "Çelik": "celik",
    "celiker": "celiker",
    "Straße": "strasse",
    "Søren": "soren",
    "Ĳssel": "ijssel",
    "de Wit-Öz": "de wit-oz",
    "O'Neil & <co>.": "o'neil & <co>.",
    "Иванов": "иванов",
    "100%_x": "100%_x",
    "BP-2027-0042": "bp-2027-0042",
    "2030-01-31": "2030-01-31",
    "2030-02-01": "2030-02-01",
}
NUMBERS = (
    *("0", "-0.0", "1", "1.0", "01", "9", "10", "1e1", "1000", "1000.01", "0.12", "0.123", ".2"),
    *("-1", "-1.5", "-1.55", "-10", "-0.01", "12345678901234567890", "12345678901234567891"),
)
OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
OPERATORS |= {">": operator.gt, ">=": operator.ge}
PATHS = ("name", "cost", "site.town", "site")


def random_content(chance):
    def value():
        return chance.choice(chance.choice([list(PLAIN), NUMBERS]))

    values = [(path, value()) for path in PATHS[:3] for _ in range(chance.choice([0, 1, 1, 2]))]
    return chance.choice(["", *PLAIN]), values


def terms(reference, values):
    def element(path, text):
        name, _, rest = path.partition(".")
        return f"<{name}>{element(rest, text) if rest else escape(text)}</{name}>"

    return terms_of(reference, [parse(element(*one)) for one in values])


def words(text):
    return re.findall("[a-z0-9а-я]+", PLAIN.get(text, text))  # noqa: RUF001


def holds(value, sign, wanted):
    if (value in NUMBERS) != (wanted in NUMBERS):
        return sign == "!="
    read = Decimal if value in NUMBERS else PLAIN.get
    return OPERATORS[sign](read(value), read(wanted))


def random_search(chance):
    """Gives a search, and the plain test of a case's reference and values."""
    texts = chance.sample([*PLAIN, "1000"], chance.choice([0, 1, 1, 2]))
    typed = [chance.choice([one, one.lower(), words(one)[-1][:2].upper()]) for one in texts]
    beginnings = [
        word
        for text, one in zip(texts, typed, strict=True)
        for word in (words(text) if one in (text, text.lower()) else [words(text)[-1][:2]])
    ]
    comparisons = [
        (chance.choice(PATHS), chance.choice(list(OPERATORS)), chance.choice([*PLAIN, *NUMBERS]))
        for _ in range(chance.choice([0, 0, 1]) if texts else chance.choice([1, 1, 2]))
    ]
    if chance.random() < 0.3:
        path, kind = chance.choice(PATHS[:3]), chance.choice([list(PLAIN), NUMBERS])
        comparisons = [(path, sign, chance.choice(kind)) for sign in (">", "<=")]

    def must_fit_with(name, sign, wanted):
        """One value must lie within all bounds of its kind."""
        bounds = [one for one in comparisons if one[0] == name and one[1][0] in "<>"]
        bounds = [one[1:] for one in bounds if (one[2] in NUMBERS) == (wanted in NUMBERS)]
        return bounds if sign[0] in "<>" else [(sign, wanted)]

    def fits(reference, values):
        present = [word for text in (reference, *(v for _, v in values)) for word in words(text)]
        return all(any(w.startswith(one) for w in present) for one in beginnings) and all(
            any(
                path == one[0] and all(holds(value, *test) for test in must_fit_with(*one))
                for path, value in values
            )
            for one in comparisons
        )

    return parse_content(" ".join(typed), map("".join, comparisons)), fits


def compare(connection, chance, contents):
    content, fits = random_search(chance)
    matching = {number for number, one in contents.items() if fits(*one)}
    kinds, states = [(1,), (2, 3)], [("running",), OPEN_STATES]
    times = {"started_from": [5, 15], "started_before": [12, 25], "ended_from": [10]}
    others = sometimes(chance, specifications=kinds, states=states, **times)
    order = search.case_order(CaseFilter(**others))
    of_items = sometimes(chance, specifications=kinds, task="AB", holder="x")
    for query, kind, given, position in (
        (search.search_cases, CaseFilter, others, lambda row: (getattr(row, order), row.number)),
        (search.search_items, ItemFilter, of_items, lambda row: (row.number, row.serial)),
    ):
        scanned = paged(connection, query, kind(**given), position)
        found = paged(connection, query, kind(content=content, **given), position)
        assert found == [row for row in scanned if row.number in matching], (content, given)
    return bool(matching)


def index(connection, tenant_id, contents, sequence):
    connection.execute(update(tables.cases).values(sequence=sequence))
    entries = {
        (tenant_id, n): Entry(sequence, sequence, terms(*one)) for n, one in contents.items()
    }
    write_entries(connection, entries)


@pytest.mark.parametrize("few", [8, 3000])
async def test_search_equals_a_plain_scan(database_url, monkeypatch, few):
    for module in (search, content_search):
        monkeypatch.setattr(module, "_FEW", few)
    for module in (search_index, content_search):
        monkeypatch.setattr(module, "BLOCK", 8)
    monkeypatch.setattr(search_index, "_statements", search_index._statements.__wrapped__)
    monkeypatch.setattr(content_search, "_FIRST_CHUNK", 4)
    monkeypatch.setattr(content_search, "_MOST_TERMS", 12)
    monkeypatch.setattr(search, "_EDGE", 1)
    database, chance = open_database(database_url), random.Random(few)
    try:
        await database.write(migrate)
        for tenant_id in (2, 1):
            cases, items = random_rows(chance)
            await database.write(fill, tenant_id, cases, items)
            versions = [{row.number: random_content(chance) for row in cases} for _ in range(3)]
            for sequence in (0, 2, 1):  # a late write of an earlier state changes nothing
                await database.write(index, tenant_id, versions[sequence], sequence)
        matched = 0
        for listed, reads in ((512, 1), (4, 100)):
            monkeypatch.setattr(content_search, "_READS_PER_LOOK_UP", reads)
            monkeypatch.setattr(content_search, "_BLOCKS_LISTED", listed)
            matched += sum([await database.read(compare, chance, versions[2]) for _ in range(30)])
        assert matched > 30
    finally:
        await database.close()


async def test_common_words_that_are_rare_together_leave_few_candidates(database_url, monkeypatch):
    monkeypatch.setattr(content_search, "_FEW", 8)
    monkeypatch.setattr(content_search, "_FIRST_CHUNK", 4)
    database, (cases, items) = open_database(database_url), random_rows(random.Random(1))
    texts = {row.number: ("shop front", "cellar")[at % 2] for at, row in enumerate(cases)}
    texts[both := cases[5].number] = "shop front and cellar"
    try:
        await database.write(migrate)
        await database.write(fill, 1, cases, items)
        await database.write(index, 1, {number: (text, []) for number, text in texts.items()}, 1)
        for typed, expected in (
            ("shop cellar", [both]),
            ("shop front cellar", [both]),
            ("shop front", None),
        ):
            content = parse_content(typed)
            assert await database.read(content_search.rare_candidates, 1, content) == expected
    finally:
        await database.close()


def test_numbers_sort_as_their_terms_do():
    chance = random.Random(1)
    numbers = {Decimal(chance.randint(-999, 999)).scaleb(chance.randint(-4, 4)) for _ in range(999)}
    ordered = [min(terms("", [("n", f"{one:f}")])) for one in sorted(numbers)]
    assert ordered == sorted(set(ordered))
