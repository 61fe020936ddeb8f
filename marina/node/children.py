"""The supervisor's end of a process that it keeps running. `child.py` is the other."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from time import monotonic

import msgspec

from marina.node.child import SUCCESSOR_WANTED
from marina.node.settings import ProcessConfig
from marina.runtime.background import wait_for_event
from marina.runtime.backoff import backoff
from marina.runtime.tuning import PROCESS_ENVIRONMENT
from marina.store.fleet_events import EventKind

_START_SECONDS = 120
_LONGEST_PAUSE_SECONDS = 10
_STEADY_SECONDS = 20
_SECRET_VARIABLES = ("MARINA_KEY", "MARINA_ADMIN_TOKEN", "MARINA_DATABASE")
log = logging.getLogger(__name__)


class Child:
    """Runs `marina.node.<module>`, and again whenever it dies or stops sending heartbeats."""

    def __init__(
        self,
        module: str,
        config: ProcessConfig,
        opened: asyncio.Event,
        silence_seconds: int,
        on_failure: Callable[[EventKind, str], None],
    ) -> None:
        self.config = config
        self.failures = 0
        self.is_alive = False  # it has sent a heartbeat since it was last started
        self.wants_successor = False
        self._on_failure = on_failure
        self._was_frozen = False
        self._module = module
        self._opened = opened
        self._silence_seconds = silence_seconds
        self._process: asyncio.subprocess.Process | None = None
        self._stopping = asyncio.Event()
        self._task = asyncio.create_task(self._restart_forever())

    @property
    def has_finished(self) -> bool:
        return self._task.done()

    async def stop(self, seconds: float) -> None:
        self._stopping.set()
        self._signal(signal.SIGTERM)
        if not (await asyncio.wait([self._task], timeout=seconds))[0]:
            self._task.cancel()
            await asyncio.wait([self._task])

    def supersede(self) -> None:
        """Lets the process run on beside a successor until it ends, without a restart."""
        self._stopping.set()
        self._signal(signal.SIGUSR1 if self.is_alive else signal.SIGKILL)

    async def _restart_forever(self) -> None:
        quick_ends = 0
        while not self._stopping.is_set():
            started = monotonic()
            status = await self._run()
            if self._stopping.is_set() or (status == 0 and self.config.router_id):
                return  # a router that has drained
            self.failures += 1
            log.warning("%s ended with status %s, and starts again", self._module, status)
            self._report(status)
            quick_ends = 0 if monotonic() - started > _STEADY_SECONDS else quick_ends + 1
            pause = backoff(quick_ends, 0.1, _LONGEST_PAUSE_SECONDS)
            await wait_for_event(self._stopping, pause)

    def _report(self, status: int) -> None:
        if self._was_frozen:
            self._on_failure(EventKind.FROZEN, "gave no sign of life, was killed, and starts again")
        else:
            how = f"signal {-status}" if status < 0 else f"status {status}"
            self._on_failure(EventKind.CRASHED, f"ended with {how}, and starts again")
        self._was_frozen = False

    async def _run(self) -> int:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                process = self._process = await self._spawn(theirs)
            watching = asyncio.create_task(self._watch(ours))
            try:
                if self._stopping.is_set():
                    self._signal(signal.SIGTERM)
                return await process.wait()
            finally:
                watching.cancel()
                self.is_alive = self.wants_successor = False
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)  # and all that it has started
                await asyncio.wait([watching])
                await process.wait()

    async def _spawn(self, channel: socket.socket) -> asyncio.subprocess.Process:
        listener = self.config.listener
        own = {name: one for name, one in os.environ.items() if name not in _SECRET_VARIABLES}
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "marina.node.child", self._module),
            stdin=channel.fileno(),
            stdout=subprocess.DEVNULL,
            pass_fds=[listener] if listener >= 0 else [],
            env=own | PROCESS_ENVIRONMENT,
            process_group=0,  # Ctrl-C is for the supervisor, which stops them in order
        )

    async def _watch(self, channel: socket.socket) -> None:
        """Kills a process without heartbeats. It counts ticks, so a paused machine kills none."""
        channel.setblocking(False)
        with contextlib.suppress(ConnectionError):
            channel.sendall(msgspec.json.encode(self.config) + b"\n")
            await self._opened.wait()
            channel.sendall(b"open\n")
            seconds_left = _START_SECONDS
            while seconds_left:
                await asyncio.sleep(1)
                seconds_left -= 1
                with contextlib.suppress(BlockingIOError):
                    self.wants_successor = SUCCESSOR_WANTED in channel.recv(4096)
                    seconds_left, self.is_alive = self._silence_seconds, True
            log.warning("%s gives no sign of life, and is killed", self._module)
            self._was_frozen = True
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if self._process and self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process.pid, number)
