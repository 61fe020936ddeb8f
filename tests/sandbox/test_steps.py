import asyncio
import gc
import itertools
import time
import weakref

import pytest

from marina.core.refusals import Refusal
from tests.sandbox import jobs


async def test_steps_that_offload_interleave_and_keep_their_own_results(sandbox):
    def work(step_context):
        with pytest.raises(Refusal):
            step_context.offload(jobs.refuse)
        return step_context.offload(abs, -step_context.now) + step_context.offload(abs, -1)

    steps = (sandbox.step(work, now, tenant=now % 3) for now in range(100))
    assert await asyncio.gather(*steps) == list(range(1, 101))


async def test_a_step_raises_what_its_work_raises(sandbox):
    with pytest.raises(ZeroDivisionError):
        await sandbox.step(lambda step_context: 1 / 0, 0, tenant=1)
    assert await sandbox.step(lambda step_context: 2, 0, tenant=1) == 2


async def test_a_cancelled_step_unwinds_and_goes_no_further(sandbox):
    trail = []

    def work(step_context):
        try:
            trail.append("began")
            step_context.offload(time.sleep, 0.05)
            trail.append("went on")
        finally:
            trail.append("unwound")

    step = asyncio.create_task(sandbox.step(work, 0, tenant=1))
    await asyncio.sleep(0)
    step.cancel()
    with pytest.raises(asyncio.CancelledError):
        await step
    assert await sandbox.step(lambda step_context: step_context.offload(abs, -3), 0, tenant=1) == 3
    assert trail == ["began", "unwound"]


async def test_a_long_step_lets_the_loop_run_when_it_pauses(sandbox):
    served = []
    asyncio.get_running_loop().call_soon(served.append, "another case")

    def work(step_context):
        time.sleep(0.01)
        before = list(served)
        step_context.pause()
        return before, list(served)

    assert await sandbox.step(work, 0, tenant=1) == ([], ["another case"])


async def test_nothing_of_a_finished_step_is_kept(sandbox):
    for _ in range(2):
        case = set()
        alive = weakref.ref(case)
        await sandbox.step(lambda step_context, case=case: case, 0, tenant=1)
        del case
        gc.collect()
        assert alive() is None


async def test_long_steps_that_never_pause_let_other_work_in_between(sandbox):
    order = []

    def work(step_context):
        time.sleep(0.005)
        order.append("step")

    steps = asyncio.gather(*(sandbox.step(work, 0, tenant=1) for _ in range(10)))
    while not steps.done():
        order.append("other")
        await asyncio.sleep(0)
    assert order.count("step") == 10 and ("step", "step") not in itertools.pairwise(order)
