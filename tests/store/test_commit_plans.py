"""A commit's plan is kept for good, so it must not depend on how large a table was."""

import json

from marina.store.commits import STATEMENTS
from marina.store.connect import open_database
from marina.store.migrate import migrate
from marina.store.postgresql import _fenced_sql


def nodes(plan):
    yield plan
    for below in plan.get("Plans", ()):
        yield from nodes(below)


async def test_a_delete_reaches_its_rows_by_key_when_planned_on_an_empty_table(postgresql):
    database = open_database(postgresql.new_database())
    await database.write(migrate)
    channel = await database.channel(1, 0)
    try:
        connection = channel._connection
        await connection.execute("VACUUM ANALYZE")
        for number, statement in enumerate(one for one in STATEMENTS if one.deletes):
            await connection.execute(f"PREPARE p{number} AS {_fenced_sql((statement,))}")
            arguments = ", ".join(["1", "0", *["'{}'"] * len(statement.columns)])
            found = await connection.fetchval(
                f"EXPLAIN (FORMAT JSON) EXECUTE p{number}({arguments})"
            )
            scans = [
                node
                for node in nodes(json.loads(found)[0]["Plan"])
                if node.get("Relation Name") == statement.table.name and "Scan" in node["Node Type"]
            ]
            assert scans
            for scan in scans:
                key = scan.get("Index Cond", "")
                by_key = all(column.name in key for column in statement.columns)
                assert by_key or "TID Cond" in scan, (statement.table.name, scan)
    finally:
        channel.close()
        await database.close()
