"""One run of a worker, from its first poll until its last job has ended."""

import asyncio
import contextlib
import inspect
import traceback
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial

import msgspec

from marina.client.calls import Call, encode
from marina.client.connections import AsyncConnection
from marina.client.held_leases import Ending, HeldLeases, log
from marina.client.jobs import Handler, Job, TaskFailed
from marina.client.slots import Slots
from marina.client.threads import DaemonThreads
from marina.runtime import tracing
from marina.schemas.errors import (
    TRANSIENT,
    BusinessError,
    Forbidden,
    Invalid,
    MarinaError,
    TooLarge,
)
from marina.schemas.fields import MOST_IN_BATCH
from marina.schemas.leases import Completion, Failure, Lease, Leases, Poll, ThrownError

_POLL_SECONDS = 25  # less than a balancer waits
_REASON_LENGTH = 2000
_RELEASE_SECONDS = 5


@dataclass(frozen=True)
class WorkerOptions:
    name: str | None
    specification: str
    version: str
    concurrency: int
    lease_seconds: float
    grace_seconds: float
    override_four_eyes: bool


class WorkerRun:
    def __init__(
        self, connection: AsyncConnection, handlers: Mapping[str, Handler], options: WorkerOptions
    ) -> None:
        self._connection, self._handlers, self._options = connection, handlers, options
        self._leases = HeldLeases(connection, options.lease_seconds)
        self._jobs: set[asyncio.Task[None]] = set()
        self._slots, self._threads = Slots(options.concurrency), DaemonThreads()
        self._job_ended = asyncio.Event()
        self._stopping, self._hurrying = asyncio.Event(), asyncio.Event()

    def stop(self, at_once: bool) -> None:
        self._stopping.set()
        if at_once:
            self._hurrying.set()

    async def run(self) -> None:
        keep_alive = asyncio.create_task(self._leases.keep_alive())
        overdue = asyncio.create_task(self._slots.cancel_overdue())
        polling = asyncio.create_task(self._poll())
        polling.add_done_callback(lambda _: self._stopping.set())
        try:
            await self._stopping.wait()
        finally:
            polling.cancel()
            self._slots.close()
            try:
                await self._wind_down()
            finally:
                self._leases.abandon()
                self._threads.close()
                for task in (keep_alive, overdue, *self._jobs):
                    task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await polling  # raises what has ended it, such as a key that was revoked

    async def _wind_down(self) -> None:
        done = asyncio.gather(*self._jobs, return_exceptions=True)
        hurry = asyncio.ensure_future(self._hurrying.wait())
        either: list[asyncio.Future[object]] = [done, hurry]  # type: ignore[list-item]
        grace = self._options.grace_seconds
        await asyncio.wait(either, timeout=grace, return_when=asyncio.FIRST_COMPLETED)
        hurry.cancel()
        for give_up in list(self._leases.on_loss.values()):
            give_up()
        await asyncio.wait([done], timeout=_RELEASE_SECONDS)

    async def _poll(self) -> None:
        options = self._options
        warned: set[str] = set()
        seconds = 0  # until a reply is empty, which is the one that tells of a misspelt task
        admitted = False  # so a refusal is not of the key, but of a tenant that is now suspended
        while True:
            while not (wanted := self._slots.to_fetch(len(self._jobs))):
                self._job_ended.clear()
                await self._job_ended.wait()
            poll = Poll(
                wait_seconds=seconds,
                tasks=list(self._handlers),
                specification=options.specification,
                version=options.version,
                limit=min(wanted, MOST_IN_BATCH),
                lease_seconds=options.lease_seconds,
                worker=options.name,
                override_four_eyes=options.override_four_eyes,
            )
            try:
                polled = await self._connection.send(Call(Leases.poll, poll))
            except MarinaError as error:
                suspended = admitted and isinstance(error, Forbidden)
                if not (suspended or isinstance(error, TRANSIENT)) and error.status < 500:
                    raise
                log.warning("Still trying to get work. %s", error)
                await asyncio.sleep(max(1, error.retry_after))
                continue
            admitted = True
            seconds = seconds if polled.items else _POLL_SECONDS
            for warning in set(polled.warnings) - warned:
                log.warning("%s The worker keeps waiting.", warning)
                warned.add(warning)
            for lease in polled.items:
                self._jobs.add(job := asyncio.create_task(self._work_on(lease)))
                job.add_done_callback(self._forget)

    def _forget(self, job: asyncio.Task[None]) -> None:
        self._jobs.discard(job)
        self._job_ended.set()

    async def _work_on(self, lease: Lease) -> None:
        handler = self._handlers.get(lease.item.task) or self._handlers[lease.topic]
        job: Job | None = None  # until it has a slot

        def begin() -> Awaitable[msgspec.Raw]:
            nonlocal job
            job = Job(lease.item, traceparent=lease.traceparent)
            return (_traced_output_of if tracing.tracer else output_of)(handler, job, self._threads)

        running = self._slots.start(begin)
        self._leases.on_loss[lease.id] = running.cancel
        try:
            await asyncio.wait([running])
            if running.cancelled():
                if job:
                    job.cancelled.set()
                    log.warning("Gave up %s: its lease is over, or the worker stops.", job.item.id)
                await self._leases.end("release", lease.id)
            elif isinstance(thrown := running.exception(), BusinessError):
                if refused := await self._throw(lease, thrown):
                    await self._fail(lease, handler, refused)
            elif error := running.exception() or await self._complete(lease, running.result()):
                await self._fail(lease, handler, error)
        finally:
            running.cancel()
            self._leases.on_loss.pop(lease.id, None)

    async def _complete(self, lease: Lease, output: msgspec.Raw) -> Exception | None:
        """Completes the item. Gives the failure, if it is the output that was refused."""
        done = Completion(lease.id, output, self._options.override_four_eyes)
        return await self._end(lease, "complete", done)

    async def _throw(self, lease: Lease, thrown: BusinessError) -> Exception | None:
        name, message = _as_text(thrown.name)[:1000], _as_text(thrown.message)
        error = ThrownError(lease.id, name, message, self._options.override_four_eyes)
        return await self._end(lease, "throw", error)

    async def _end(self, lease: Lease, how: Ending, entry: object) -> Exception | None:
        error = await self._leases.end(how, entry)
        if isinstance(error, Invalid | TooLarge):
            return TaskFailed(f"The worker's result was refused. {error}")
        if isinstance(error, Forbidden):  # four eyes, which another attempt would not change
            return TaskFailed(f"The worker's result was refused. {error}", retry=False)
        if error:
            log.warning("The result of %s was not taken. %s", lease.item.id, error)
        return None

    async def _fail(self, lease: Lease, handler: Handler, error: BaseException) -> None:
        reason, retries = failure_of(handler, error)
        cause = None if isinstance(error, TaskFailed) else error
        log.error(
            "%s failed: %s",
            lease.item.id,
            reason,
            exc_info=cause,
            extra=tracing.log_fields(lease.traceparent),
        )
        failure = Failure(lease.id, _as_text(reason), retries, handler.backoff_seconds)
        await self._leases.end("fail", failure)


def failure_of(handler: Handler, error: BaseException) -> tuple[str, int]:
    """Returns the reason to report, and how often the item may be tried again."""
    told = error if isinstance(error, TaskFailed) else None
    reason = str(told or "") or "".join(traceback.format_exception_only(error)).strip()
    return reason, 0 if told and not told.retry else handler.retries


def _as_text(text: str) -> str:
    """Shortens a text and makes it valid, so that it cannot spoil a batch."""
    return text[:_REASON_LENGTH].replace("\0", "").encode(errors="replace").decode()


async def _traced_output_of(handler: Handler, job: Job, threads: DaemonThreads) -> msgspec.Raw:
    about: tracing.Attributes = {"marina.case": job.item.case, "marina.item": job.item.id}
    with tracing.span(f"task {job.item.task}", about, job.traceparent, "CONSUMER"):
        return await output_of(handler, job, threads)


def _call_in(context: Context, function: Callable[[Job], object], job: Job) -> object:
    return context.run(function, job)


async def output_of(handler: Handler, job: Job, threads: DaemonThreads) -> msgspec.Raw:
    """Runs the function and encodes its result here, so that a bad one cannot spoil a batch."""
    try:
        async with asyncio.timeout(handler.timeout_seconds) as timer:
            function = handler.function
            plain = not inspect.iscoroutinefunction(function)
            if plain and tracing.tracer:  # its thread would not have the current span
                function = partial(_call_in, copy_context(), function)
            output = await threads.run(function, job) if plain else function(job)
            output = await output if inspect.isawaitable(output) else output
    except TimeoutError:
        if not timer.expired():
            raise
        job.cancelled.set()
        raise TaskFailed(f"It took over {handler.timeout_seconds:g} s.") from None
    encoded = encode({} if output is None else output)
    if not encoded.startswith(b"{"):
        raise TypeError(f"A task returns a dict, a dataclass or None, not {type(output).__name__}.")
    return msgspec.Raw(encoded)
