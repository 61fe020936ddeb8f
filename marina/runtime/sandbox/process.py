"""The parent's end of one helper process."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from marina.runtime.sandbox.helper import HEADER

_SCRIPT = Path(__file__).with_name("helper.py")
_LOW_PRIORITY = 10
_RECEIVE_BYTES = 64 * 1024


class Usage(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    asleep: bool


class HelperProcess:
    """Starts a helper, and calls `on_message` with each message. The first means ready."""

    def __init__(
        self, offset: int, on_message: Callable[[bytes], None], on_exit: Callable[[], None]
    ) -> None:
        self._on_message = on_message
        self._on_exit = on_exit
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._unsent = memoryview(b"")
        self._socket, theirs = socket.socketpair()
        script = [str(_SCRIPT), str(os.getpid()), str(offset)]
        with theirs:
            self._popen = subprocess.Popen(
                [sys.executable, "-S", "-P", "-X", "utf8", *script],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={"PYTHONPATH": _import_path()},
                cwd="/",
                # Out of reach of Ctrl-C. A session of its own would defeat its low priority,
                # since Linux shares the processor between sessions first.
                process_group=0,
            )
        self.pid = self._popen.pid
        self._process = psutil.Process(self.pid)
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket.fileno(), self._receive)

    def send(self, message: bytes) -> None:
        if self._unsent:
            self._unsent = memoryview(b"".join((self._unsent, message)))
            return
        self._unsent = memoryview(message)
        self._send_some()
        if self._unsent:
            self._loop.add_writer(self._socket.fileno(), self._send_rest)

    def _send_some(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # it has died, as the reader is about to see
            self._unsent = memoryview(b"")

    def _send_rest(self) -> None:
        self._send_some()
        if not self._unsent:
            self._loop.remove_writer(self._socket.fileno())

    def _receive(self) -> None:
        try:
            data = self._socket.recv(_RECEIVE_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._on_exit()
            return
        received = self._received
        received += data
        while len(received) >= (end := HEADER.size + int.from_bytes(received[: HEADER.size])):
            message = bytes(received[HEADER.size : end])
            del received[:end]
            self._on_message(message)

    def usage(self) -> Usage:
        try:
            with self._process.oneshot():
                times = self._process.cpu_times()
                asleep = self._process.status() in (psutil.STATUS_SLEEPING, psutil.STATUS_STOPPED)
                return Usage(times.user + times.system, self._process.memory_info().rss, asleep)
        except psutil.Error:
            return Usage(0.0, 0, False)

    def lower_priority(self) -> None:
        """Lowers the helper's priority, which an ordinary user cannot undo."""
        with suppress(psutil.Error):
            self._process.nice(min(19, self._process.nice() + _LOW_PRIORITY))

    def kill(self) -> asyncio.Future[int]:
        """Kills the helper. The future is done when the process is gone."""
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        self._received.clear()
        self._popen.kill()
        self._socket.close()
        return self._loop.run_in_executor(None, self._popen.wait)


def _import_path() -> str:
    folders = [_SCRIPT.parents[3], *(Path(entry).absolute() for entry in sys.path)]
    return os.pathsep.join(map(str, dict.fromkeys(folders)))
