"""Batches of codelets as Ray tasks. Ray's calls can block, so none is made on the event loop."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import ray
from ray._private.worker import global_worker

from marina_engine.automation.calls import CallResult, CodeletCall, ResourceDemand, WorkerLost
from marina_engine.automation.pools import resource_of
from marina_engine.automation.worker import run_batch

# An environment of their own keeps Ray from making an engine of a process that has been niced.
_ENVIRONMENT = {"env_vars": {"MARINA_WORKER": "codelets"}}
_PREFIX = resource_of("")
_HEAD_SECONDS = 10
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
    """Not by `ray.nodes()`, which aborts the process if the head that answers is a new one."""
    pools = defaultdict(list)
    head = global_worker.gcs_client  # type: ignore[attr-defined]
    for node in head.get_all_node_info(timeout=_HEAD_SECONDS).values():
        for name in node.resources_total if node.state == node.ALIVE else ():
            if name.startswith(_PREFIX):
                pools[name.removeprefix(_PREFIX)].append(int(node.resources_total.get("CPU", 0)))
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
