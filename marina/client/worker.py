"""Does a tenant's tasks with Python functions."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from marina.client.client import AsyncClient, Client
from marina.client.connections import AsyncConnection
from marina.client.held_leases import log
from marina.client.jobs import Handler, Job
from marina.client.worker_run import WorkerOptions, WorkerRun
from marina.runtime import tracing
from marina.schemas.fields import DAY_SECONDS

Function = TypeVar("Function", bound=Callable[[Job], object])


def _log_failure(ended: Future[None]) -> None:
    """Logs why a background worker has stopped, which its block learns only when it ends."""
    if error := ended.exception():
        log.error("The worker has stopped. %s", error)


class Worker:
    """Takes work items and calls the function of each one's task, up to `concurrency` at a time.

    If it dies, its items are free again within `lease_seconds`. When told to stop, it gives
    running functions `grace_seconds`, and hands back the items of those that need longer.
    An item of a task under four eyes becomes an incident, unless `override_four_eyes` is set.
    """

    def __init__(
        self,
        client: Client | AsyncClient | None = None,
        *,
        specification: str = "",
        version: str = "",
        name: str | None = None,
        concurrency: int = 32,
        lease_seconds: float = 30,
        grace_seconds: float = 20,
        override_four_eyes: bool = False,
    ) -> None:
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1.")
        self._client = client
        self._options = WorkerOptions(
            name,
            specification,
            version,
            concurrency,
            lease_seconds,
            grace_seconds,
            override_four_eyes,
        )
        self._handlers: dict[str, Handler] = {}
        self._stops = 0
        self._wake: Callable[[], object] | None = None

    def task(
        self,
        name: str,
        *,
        retries: int = 3,
        backoff_seconds: float = 1,
        timeout_seconds: float | None = None,
    ) -> Callable[[Function], Function]:
        """Registers a function, plain or async, that takes a `Job` and returns the task's output.

        If it raises, the item is tried again after a pause that doubles, and after `retries` more
        failures becomes an incident. So it may run more than once for one item.
        """
        if not isinstance(name, str):
            raise TypeError('Name the task: @worker.task("Check")')
        if not (0 <= retries <= 1_000_000 and 0 <= backoff_seconds <= DAY_SECONDS):
            raise ValueError("retries goes from 0 to a million, and backoff_seconds up to a day.")

        def register(function: Function) -> Function:
            if name in self._handlers:
                raise ValueError(f"The task {name} already has a function.")
            self._handlers[name] = Handler(function, retries, backoff_seconds, timeout_seconds)
            return function

        return register

    @property
    def handlers(self) -> Mapping[str, Handler]:
        """The registered functions, by task or topic."""
        return self._handlers

    @property
    def options(self) -> WorkerOptions:
        return self._options

    def run(self) -> None:
        """Works until SIGINT, SIGTERM or `stop`."""

        async def serve_until_signal() -> None:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    before = signal.signal(number, lambda *_: self.stop())
                    handlers.callback(signal.signal, number, before)
            await self.serve()

        with contextlib.ExitStack() as handlers:
            asyncio.run(serve_until_signal())

    async def serve(self) -> None:
        """Works in your own event loop, until `stop` or until it is cancelled."""
        if not self._handlers:
            raise ValueError("The worker has no tasks. Give it some with @worker.task(NAME).")
        connection = AsyncConnection((self._client or Client()).settings)
        worker_run, loop = (
            WorkerRun(connection, self._handlers, self._options),
            asyncio.get_running_loop(),
        )
        self._wake = lambda: loop.call_soon_threadsafe(worker_run.stop, self._stops > 1)
        tracing.start("marina-worker", for_user_code=True)
        log.info("Doing %s for %s.", ", ".join(self._handlers), connection.settings.url)
        try:
            async with contextlib.aclosing(connection.http):
                if not self._stops:
                    await worker_run.run()
        finally:
            self._wake, self._stops = None, 0

    def stop(self) -> None:
        """Stops it, from any thread. A second call cuts the grace short."""
        self._stops += 1
        if wake := self._wake:
            with contextlib.suppress(RuntimeError):  # its loop has just closed
                wake()

    def __enter__(self) -> Self:
        """Runs it in the background for as long as the block lasts."""
        thread = ThreadPoolExecutor(1, "marina worker")
        self._background = thread.submit(self.run)
        self._background.add_done_callback(_log_failure)
        thread.shutdown(wait=False)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        try:
            self._background.result()
        finally:
            self._stops = 0
