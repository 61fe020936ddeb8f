"""A queue's pages and counts equal a plain filter and sort, whichever indexes they follow."""

import random

import pytest
from sqlalchemy import insert

from marina.store import queues
from marina.store.queues import NEVER, Queue, QueueFilter, read_queue
from marina.store.tables import cases, items, offers

FILTERS = {
    QueueFilter(): lambda row: True,
    QueueFilter(due_before=3): lambda row: row["deadline"] <= 3,
    QueueFilter(enabled_after=2, task="A"): lambda row: (
        row["enabled_at"] > 2 and row["task"] == "A"
    ),
}
HANDED = ((3, 0), (4, 0), (7, 0))
TIMES = {
    QueueFilter(): lambda row: True,
    QueueFilter(due_before=1): lambda row: row["deadline"] <= 1,
    QueueFilter(due_before=3): lambda row: row["deadline"] <= 3,
    QueueFilter(enabled_after=4, or_handed=HANDED): lambda row: (
        row["enabled_at"] > 4 or (row["number"], row["serial"]) in HANDED
    ),
}
QUEUES = {
    Queue(parties=("p", "q")): lambda row: row["parties"] & {"p", "q"},
    Queue(holders=("person:1",), parties=("r",)): lambda row: (
        row["holder"] or "r" in row["parties"]
    ),
    Queue(ownerless=True): lambda row: row["free"] and not row["parties"],
    Queue(everything=True): lambda row: True,
    Queue(everything=True, other_than=((0, "B"),)): lambda row: row["task"] != "B",
}
KEYS = {
    "urgent": lambda row: row["deadline"],
    "oldest": lambda row: row["enabled_at"],
    "newest": lambda row: -row["enabled_at"],
}


def fill(connection):
    chance, rows = random.Random(18), []
    for number in range(1, 25):
        this, case_due = {"tenant_id": 1, "number": number}, chance.choice([0, 0, 1, 3, 5])
        connection.execute(insert(cases).values(**this, head=b"", due_at=case_due))
        for serial in range(chance.randint(1, 3)):
            free, due = chance.random() < 0.8, chance.choice([0, 0, 1, 2, 3, 5])
            parties = set(chance.sample("pqr", chance.randint(0, 2))) if free else set()
            row = this | {"serial": serial, "free": free, "offered": bool(parties), "due_at": due}
            row |= {"holder": "" if free else "person:1", "task": chance.choice("AB")}
            row |= {"enabled_at": chance.randint(1, 5)}
            connection.execute(insert(items).values(row))
            for party in parties:
                connection.execute(insert(offers).values(**this, serial=serial, party=party))
            deadline = min(due or NEVER, case_due or NEVER)
            rows.append(row | {"parties": parties, "deadline": deadline})
    return rows


def compare(connection, rows):
    for queue, is_in in QUEUES.items():
        counts = read_queue(connection, 1, queue, QueueFilter(), "urgent", None, 1, (*TIMES,))[1]
        assert counts == [sum(map(fits, filter(is_in, rows))) for fits in TIMES.values()]
        for wanted, fits in FILTERS.items():
            for order, key in KEYS.items():
                chosen = [row for row in rows if is_in(row) and fits(row)]
                found, after = [], None
                while page := read_queue(connection, 1, queue, wanted, order, after, 9)[0]:
                    found += [row.place(order) for row in page]
                    after = found[-1]
                assert found == sorted((key(row), row["number"], row["serial"]) for row in chosen)
            counts = read_queue(connection, 1, queue, wanted, "urgent", None, 1, (wanted,))[1]
            assert counts == [len(chosen)] != [0]


@pytest.mark.parametrize("short", [2, 5000])
async def test_pages_and_counts_equal_a_plain_scan(any_fleet, monkeypatch, short):
    monkeypatch.setattr(queues, "_SHORT", short)
    await any_fleet.database.read(compare, await any_fleet.database.write(fill))
