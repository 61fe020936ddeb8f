"""Batches of codelets as Ray tasks. Ray's calls can block, so none is made on the event loop."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import ray

from marina_engine.automation.calls import CallResult, CodeletCall, ResourceDemand, WorkerLost
from marina_engine.automation.worker import run_batch
from marina_engine.pools import resource_of
from marina_engine.ray_node import live_node_resources

# An environment of their own keeps Ray from making an engine of a process that has been niced.
_ENVIRONMENT = {"env_vars": {"MARINA_WORKER": "codelets"}}
_PREFIX = resource_of("")
_GRACE_SECONDS = 0.25  # a call that is nearly done is not worth a new worker


@cache
def _task(demand: ResourceDemand) -> Any:
    return ray.remote(
        num_cpus=0 if demand.urgent else demand.cores,
        resources={resource_of(demand.pool): 1},
        runtime_env=_ENVIRONMENT,
        max_retries=0,
    )(run_batch)


def _submit(calls: list[CodeletCall], demand: ResourceDemand) -> "ray.ObjectRef[list[CallResult]]":
    submitted: ray.ObjectRef[list[CallResult]] = _task(demand).remote(calls)
    return submitted


def _stop(submitted: "Future[ray.ObjectRef[list[CallResult]]]") -> None:
    if not submitted.cancelled():
        ray.cancel(submitted.result(), force=True)


def _read_pools() -> dict[str, list[int]]:
    pools = defaultdict(list)
    for resources in live_node_resources():
        for name in resources:
            if name.startswith(_PREFIX):
                pools[name.removeprefix(_PREFIX)].append(int(resources.get("CPU", 0)))
    return dict(pools)


class RayWorkers:
    def __init__(self) -> None:
        self._pools: dict[str, list[int]] = {}
        self._caller = ThreadPoolExecutor(1, "codelets")

    def pools(self) -> Mapping[str, list[int]]:
        return self._pools

    async def refresh(self) -> None:
        self._pools = await asyncio.to_thread(_read_pools)

    async def run(self, calls: list[CodeletCall], demand: ResourceDemand) -> list[CallResult]:
        submitted = self._caller.submit(_submit, calls, demand)
        try:
            return await (await asyncio.wrap_future(submitted))
        except asyncio.CancelledError:
            later = asyncio.get_running_loop().call_later
            later(_GRACE_SECONDS, self._caller.submit, _stop, submitted)
            raise
        except ray.exceptions.RayError as error:
            raise WorkerLost(type(error).__name__) from error
