"""Empty codelets in a row, which is the job of DBOS's steps. They take turns on one PostgreSQL."""

import asyncio
from statistics import median

from benchmarks.headline import dbos_peer
from benchmarks.parallel import deployed, span
from testbed.models import model, net
from testbed.shapes import robot

_TASKS = [robot(f"T{number}", "empty") for number in range(10)]
_CASES, _ROUNDS, _DBOS_SECONDS = 1000, 3, 2.5


def _rate(client):
    launched = client.cases.launch_many("Sequence", [{} for _ in range(_CASES)])
    return _CASES * len(_TASKS) / span(client, [one.id for one in launched])


async def _compare(server, client):
    async with dbos_peer(server, _DBOS_SECONDS) as (_, dbos):
        await asyncio.to_thread(_rate, client)  # to warm up, as DBOS has
        return [(await asyncio.to_thread(_rate, client), await dbos()) for _ in range(_ROUNDS)]


def measure(server):
    with deployed(2, server.new_database(), engines=2) as client:
        flows = " > ".join(["start", *(task.id for task in _TASKS), "end"])
        client.specifications.upload(model(net("Sequence", flows, *_TASKS)).encode())
        rounds = asyncio.run(_compare(server, client))
    rate, ratio = median(ours for ours, _ in rounds), median(ours / dbos for ours, dbos in rounds)
    return {"Empty codelets, ten in a row": f"{rate:,.0f} a second, {ratio:.2f} times DBOS"}
