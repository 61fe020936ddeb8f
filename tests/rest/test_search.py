"""Every way through the indexes gives what filtering and sorting all rows would."""

import random

import msgspec
import pytest
from sqlalchemy import insert

from marina.store import search, tables
from marina.store.connect import open_database
from marina.store.migrate import migrate
from marina.store.search import OPEN_STATES, STATES, CaseFilter, CaseRow, ItemFilter, ItemRow

STATUSES = ("Enabled", "Fired", "Executing", "Suspended")


def random_rows(chance):
    cases, items = [], []
    for number in range(1, 120):
        state, kind = chance.choice(STATES), chance.randint(1, 3)
        ended = 0 if state in OPEN_STATES else chance.randint(1, 20)
        reference = chance.choice(["", "a", "b"])
        started, due_at = chance.randint(1, 20), chance.randrange(4)
        cases.append(CaseRow(number, kind, state, reference, started, ended, due_at))
        for serial in range(0 if ended else chance.randrange(4)):
            task, status = chance.choice("AB"), chance.choice(STATUSES)
            holder = chance.choice(["", "", "x"])
            free = status in STATUSES[:2] and not holder and chance.random() < 0.9
            row = (number, serial, kind, "", "Net", task, status, holder, free, 1)
            items.append(ItemRow(*row, chance.randrange(4)))
    return cases, items


def fill(connection, tenant_id, cases, items):
    for table, rows, rest in ((tables.cases, cases, {"head": b""}), (tables.items, items, {})):
        rest = (rest or {"offered": False}) | {"tenant_id": tenant_id}
        connection.execute(insert(table), [msgspec.structs.asdict(row) | rest for row in rows])


def sometimes(chance, **options):
    return {
        name: chance.choice(values) for name, values in options.items() if chance.random() < 0.3
    }


def paged(connection, query, wanted, position):
    found = []
    while page := query(connection, 1, wanted, position(found[-1]) if found else None, 25):
        found += page
    return found


def compare_cases(connection, chance, rows):
    times = dict.fromkeys(
        ("started_from", "started_before", "ended_from", "ended_before"), range(1, 21)
    )
    states = [("running",), ("completed", "damaged"), OPEN_STATES]
    kinds = [(), (1,), (2, 3), tuple(range(2, 40))]
    options = {"reference": "a", "number": [0, 0, chance.choice(rows).number], **times}
    options["overdue"] = [True, False]
    f = CaseFilter(now=2, **sometimes(chance, specifications=kinds, states=states, **options))
    expected = [
        row
        for row in rows
        if (f.specifications is None or row.specification_id in f.specifications)
        and row.state in (f.states or STATES)
        and f.number in (0, row.number)
        and f.reference in ("", row.reference)
        and f.overdue in (None, 0 < row.due_at <= 2 and not row.ended_at)
        and f.started_from <= row.started_at < (f.started_before or 99)
        and (f.ended_from or bool(f.ended_before)) <= row.ended_at < (f.ended_before or 99)
    ]

    def position(row):
        return getattr(row, search.case_order(f)), row.number

    expected.sort(key=position, reverse=True)
    assert paged(connection, search.search_cases, f, position) == expected, f


def compare_items(connection, chance, rows):
    kinds, statuses = [(), (1,), (2, 3)], [STATUSES[:1], STATUSES[1:2], STATUSES[2:], STATUSES[1:3]]
    options = {"task": "AB", "holder": "x", "number": [row.number for row in rows]}
    options["overdue"] = [True, False]
    f = ItemFilter(now=2, **sometimes(chance, specifications=kinds, statuses=statuses, **options))
    expected = [
        row
        for row in rows
        if (f.specifications is None or row.specification_id in f.specifications)
        and row.status in (f.statuses or STATUSES)
        and f.overdue in (None, 0 < row.due_at <= 2)
        and f.task in ("", row.task)
        and f.holder in ("", row.holder)
        and f.number in (0, row.number)
    ]
    found = paged(connection, search.search_items, f, lambda row: (row.number, row.serial))
    assert found == expected, f


def compare_leasable(connection, chance, cases, items):
    task, kinds = chance.choice("AB"), chance.choice([None, (), (1,), (2, 3), tuple(range(2, 40))])
    running = {row.number for row in cases if row.state == "running"}
    expected = [
        (row.number, row.serial, row.path)
        for row in items
        if row.free and row.task == task and row.number in running
        if kinds is None or row.specification_id in kinds
    ]
    assert search.free_items(connection, 1, task, kinds, None, 999) == expected, kinds


@pytest.mark.parametrize("few", [3, 3000])
async def test_searches_agree_with_a_plain_filter(database_url, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW", few)
    database, chance = open_database(database_url), random.Random(few)
    try:
        await database.write(migrate)
        cases, items = random_rows(chance)
        await database.write(fill, 1, cases, items)
        await database.write(fill, 2, *random_rows(chance))
        for _ in range(40):
            await database.read(compare_cases, chance, cases)
            await database.read(compare_items, chance, items)
            await database.read(compare_leasable, chance, cases, items)
    finally:
        await database.close()
