"""The threads in which a worker runs plain functions."""

import asyncio
import contextlib
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from marina.client.jobs import Job

_Result = asyncio.Future[object]


class DaemonThreads:
    """Runs each function at once, in an idle thread or a new one.

    The threads of a `ThreadPoolExecutor` would keep the process from ending.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[Job], object], Job, _Result] | None] = (
            SimpleQueue()
        )
        self._returned: deque[tuple[_Result, object, BaseException | None]] = deque()
        self._threads = self._idle = 0
        self._is_loop_woken = False

    def run(self, function: Callable[[Job], object], job: Job) -> _Result:
        if self._idle:
            self._idle -= 1
        else:
            threading.Thread(target=self._serve, daemon=True).start()
            self._threads += 1
        result: _Result = asyncio.get_running_loop().create_future()
        self._calls.put((function, job, result))
        return result

    def close(self) -> None:
        """Lets each thread end when its function has returned."""
        for _ in range(self._threads):
            self._calls.put(None)

    def _serve(self) -> None:
        for function, job, result in iter(self._calls.get, None):
            threading.current_thread().name = f"marina {job.item.id}"
            try:
                self._returned.append((result, contextvars.Context().run(function, job), None))
            except (StopIteration, SystemExit) as error:  # these would end more than the job
                self._returned.append(
                    (result, None, RuntimeError(f"The function raised {error!r}."))
                )
            except BaseException as error:
                self._returned.append((result, None, error))
            if not self._is_loop_woken:  # once for many results, since it takes a system call
                self._is_loop_woken = True
                with contextlib.suppress(RuntimeError):  # the worker has ended
                    result.get_loop().call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._is_loop_woken = False
        while self._returned:
            result, output, error = self._returned.popleft()
            self._idle += 1
            if result.cancelled():
                continue
            if error is None:
                result.set_result(output)
            else:
                result.set_exception(error)
