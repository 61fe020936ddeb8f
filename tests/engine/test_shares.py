"""The rules by which work waits for room in its tenant's share of memory."""

import asyncio
import random
from contextlib import closing

import pytest

from marina.runtime.memory import MB, SMALL, Hold, Share


async def test_small_work_passes_large_work_that_waits():
    share = Share(MB)
    first, second, small = Hold(share), Hold(share), Hold(share)
    await first.take(5 * MB)
    waiting = asyncio.create_task(second.take(MB))
    await asyncio.sleep(0)
    assert small.try_take(SMALL) and not small.try_take(1) and not waiting.done()
    first.close()
    await waiting
    assert share.used == MB + SMALL


async def test_what_finds_no_room_is_dropped_and_read_again():
    share, reads = Share(MB), []

    async def read():
        reads.append(share.used)
        return bytes(MB)

    await (first := Hold(share)).take(2 * MB)
    reading = asyncio.create_task(Hold(share).read(read, len))
    await asyncio.sleep(0)
    first.close()
    assert len(await reading) == share.used == MB
    assert reads == [2 * MB, MB]


async def test_closing_a_hold_gives_back_its_parts_and_counts_nothing_later():
    share = Share(MB)
    part = Hold(share, whole := Hold(share))
    await part.take(3 * MB)
    whole.close()
    await part.take(3 * MB)
    assert share.used == 0 and Hold(share).try_take(3 * MB)


@pytest.mark.parametrize("seed", range(20))
async def test_work_that_grows_in_parts_always_ends_and_only_one_overdraws(seed):
    share, chance, most = Share(4 * MB), random.Random(seed), MB

    async def grow(hold):
        await hold.take(chance.randrange(most))
        for _ in range(chance.randrange(4)):
            await asyncio.sleep(0)

    async def part(whole):
        with closing(Hold(share, whole)) as hold:
            await grow(hold)
            await whole.take(chance.randrange(most // 10))
            await grow(hold)

    async def work():
        with closing(Hold(share)) as hold:
            await grow(hold)
            await asyncio.gather(*(part(hold) for _ in range(10)))
            await grow(hold)

    tasks = [asyncio.create_task(work()) for _ in range(30)]
    for task in chance.sample(tasks, 5):
        for _ in range(5):
            await asyncio.sleep(0)
        task.cancel()
    done, stuck = await asyncio.wait(tasks, timeout=30)
    assert not stuck and not any(task.exception() for task in done if not task.cancelled())
    assert share.used == share.waiting == 0
    # One piece of work at its largest, and what each hold gets without waiting.
    assert share.peak <= share.limit + 4 * most + 30 * 11 * SMALL // 4
