"""Concurrent reads share queries, and none gets a result from before it asked."""

import asyncio

import pytest

from marina.runtime.batched_reads import BatchedReads


async def test_reads_that_come_during_a_query_share_the_next():
    queries, may_end = [], asyncio.Event()

    async def read(keys):
        queries.append(keys)
        number = len(queries)
        await may_end.wait()
        if 13 in keys:
            raise OSError("away")
        return {key: number for key in keys if key}

    reads = BatchedReads(read)
    first = asyncio.create_task(reads.get(1))
    while not queries:
        await asyncio.sleep(0)
    later = [asyncio.create_task(reads.get(key)) for key in (1, 2, 0)]
    await asyncio.sleep(0)
    first.cancel()
    may_end.set()
    assert await asyncio.gather(*later) == [2, 2, None]
    assert queries == [[1], [1, 2, 0]]
    with pytest.raises(OSError, match="away"):
        await reads.get(13)
    assert await reads.get(5) == 4
