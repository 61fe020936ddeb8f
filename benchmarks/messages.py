"""How long a message takes to reach its case, while a million items wait for others."""

import asyncio
from statistics import quantiles
from time import perf_counter

from benchmarks.filling import vacuum
from benchmarks.leases import Caller
from marina.store.tenants import find_tenant
from testbed.models import model, net, task

_WAITING, _CASES, _WARM_UP = 1_000_000, 1000, 100


def _model():
    pay = task("Pay", codelet="Receive", reads="key", writes="amount")
    pay.attributes = {"message": "paid"}
    variables = {"inputs": {"key": "string"}, "locals": {"amount": "long"}}
    return model(net("Paying", "start > Pay > Ship > end", pay, **variables)).encode()


def _fill(connection, name):
    """Only the index that a message is looked up in. Its keys lie all around the real ones."""
    connection.exec_driver_sql(
        "WITH RECURSIVE numbers(n) AS (SELECT CAST(1 AS bigint) UNION ALL"
        f" SELECT n + 1 FROM numbers WHERE n < {_WAITING})"
        f" INSERT INTO waits SELECT {find_tenant(connection, name).id}, {_CASES} + n, 2, 'paid',"
        " n || '-other', 1 FROM numbers"
    )


async def messages(site, report):
    """Each is timed from its request to the reply, which comes after the case's commit."""
    tenant = await site.tenant()
    keys = [f"{number * 7919 % _WAITING}-real" for number in range(_CASES)]
    async with Caller(site.url, tenant["api_key"]) as caller:
        await caller.post("/specifications", _model())
        launch = {"specification": "Paying", "cases": [{"data": {"key": key}} for key in keys]}
        await caller.post("/cases/batch/launch", launch)
    # Cases that have waited for months are in no engine's memory.
    await asyncio.to_thread(site.marina.stop)
    await site.database.write(_fill, tenant["name"])
    await vacuum(site)
    await asyncio.to_thread(site.marina.start)
    times = {False: [], True: []}
    async with Caller(site.url, tenant["api_key"]) as caller:
        for number, key in enumerate(keys):
            once = bool(number % 2)
            caller.headers = f"Idempotency-Key: {key}\r\n" if once else ""
            started = perf_counter()
            sent = await caller.post(
                "/messages", {"name": "paid", "key": key, "data": {"amount": 1}}
            )
            times[once].append(1000 * (perf_counter() - started))
            if sent["state"] != "delivered":
                raise RuntimeError(f"The message for {key} is {sent['state']}.")
    for once, taken in times.items():
        percentiles = quantiles(taken[_WARM_UP // 2 :], n=100)
        report.row(
            f"A message reaches its case among {_WAITING:,} waits, with{'' if once else 'out'}"
            " an idempotency key",
            f"{percentiles[49]:.1f} ms; 99% within {percentiles[98]:.1f} ms",
        )
