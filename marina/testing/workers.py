"""Gives work items to a `Worker`'s functions, as its polling would."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from marina.client.jobs import Handler, Job, TaskFailed
from marina.client.threads import DaemonThreads
from marina.client.worker import Worker
from marina.client.worker_run import failure_of, output_of
from marina.core import commands
from marina.core.items import Actor, Item, Status
from marina.core.json_text import parse_json
from marina.core.refusals import Refusal
from marina.core.simulation.local_engine import EngineCase
from marina.core.times import as_datetime
from marina.core.versions import normal_version
from marina.schemas import items
from marina.schemas.errors import BusinessError
from marina.schemas.specifications import SpecificationName
from marina.testing.values import as_received

_ACTOR = Actor("worker", "lease:test")


class Workers:
    def __init__(self) -> None:
        self._workers: list[tuple[Worker, bool]] = []

    def add(self, worker: Worker, raise_errors: bool) -> None:
        self._workers.append((worker, raise_errors))

    def work_on(self, case: EngineCase, item: Item) -> bool:
        """Returns whether a worker has a function for the item."""
        spec = case.spec
        topic = spec.parameters_of(case.task(item)).attributes.get("topic", "")
        for worker, raise_errors in self._workers:
            options = worker.options
            handler = worker.handlers.get(item.task) or worker.handlers.get(topic)
            named = options.specification in ("", spec.identifier, spec.uri)
            if handler and named and normal_version(options.version) in ("", spec.version):
                with case.acting(_ACTOR):
                    _attempt(case, _started(case, item), handler, raise_errors)
                return True
        return False


def _started(case: EngineCase, item: Item) -> Item:
    case.run(commands.StartItem(item.id))
    return next(i for i in case.work() if (i.holder, i.status) == (_ACTOR.holder, Status.EXECUTING))


def _finish(case: EngineCase, item: Item, handler: Handler) -> None:
    try:
        # In a thread of its own, because the test may be running an event loop already.
        with ThreadPoolExecutor(1) as thread, closing(DaemonThreads()) as threads:
            running = output_of(handler, _job(case, item), threads)
            output = thread.submit(asyncio.run, running).result()
    except BusinessError as error:
        case.run(commands.ThrowError(item.id, error.name, error.message))
    else:
        case.complete(item, parse_json(bytes(output).decode()))


def _attempt(case: EngineCase, item: Item, handler: Handler, raise_errors: bool) -> None:
    try:
        _finish(case, item, handler)
    except Exception as error:
        if raise_errors and not isinstance(error, TaskFailed):
            error.add_note(f"While the worker did {item.task}, with the input {case.input(item)}.")
            raise
        if isinstance(error, Refusal):
            error = TaskFailed(f"The worker's result was refused. {error}")
        reason, retries = failure_of(handler, error)
        backoff = round(handler.backoff_seconds * 1000)
        case.run(commands.FailItem(item.id, reason, retries, backoff))


def _job(case: EngineCase, item: Item) -> Job:
    spec = case.spec
    shown = items.Item(
        id=f"{case.number}{item.id}",
        case=str(case.number),
        specification=SpecificationName(spec.identifier or spec.uri, spec.uri, spec.version),
        net=item.net,
        task=item.task,
        status="executing",
        holder="lease",
        enabled_at=as_datetime(item.enabled_at),
        started_at=as_datetime(item.started_at),
        started_by=item.started_by,
        held_until=None,
        due_at=as_datetime(item.due_at) if item.due_at else None,
        overdue=0 < item.due_at <= case.context.now,
        timer_ends_at=as_datetime(item.timer_expiry) if item.timer_expiry else None,
        failures=item.failures,
        blocked=False,
        data=as_received(case.input(item)),
    )
    return Job(shown)
