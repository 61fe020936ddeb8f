"""Finds the case that kills an engine, by marks that outlive its process.

An engine marks the case whose step is running, and those that are large and on their way from or
to the database. The marks are in a file that is mapped into memory, so they cost no system call.

A case that was marked when a process ended is a suspect, until it has got through a step. Suspects
take turns, so that none is marked beside the one that kills. One that is marked at a second end is
the culprit.
"""

import asyncio
import contextlib
import logging
import mmap
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from time import time
from typing import Any

from marina.core.step_context import StepContext

CaseKey = tuple[int, int]  # tenant and number

# The file has slots of three numbers: tenant, case and, for a suspect, until when it is one.
_LARGE_SLOTS = range(3, 3 * 64, 3)  # the first slot is for the running step
_SUSPECT_SLOTS = range(3 * 64, 3 * 128, 3)
_FILE_BYTES = 8 * _SUSPECT_SLOTS.stop
_SUSPECT_SECONDS = 3600
log = logging.getLogger(__name__)


class CrashMarks:
    def __init__(self, path: Path | None) -> None:
        """Keeps the marks in the file at `path`, or without one only in memory."""
        self.suspects: dict[CaseKey, int] = {}
        self.culprits: set[CaseKey] = set()  # those that this process has found
        self.suspects_lock = asyncio.Lock()
        self._path = path
        self._slots = memoryview(bytearray(_FILE_BYTES)).cast("q")
        self._free = list(_LARGE_SLOTS)

    def read_predecessor(self) -> None:
        """Fills `suspects` and `culprits` from what the engine's last process on this node left."""
        content = self._path.read_bytes() if self._path and self._path.exists() else b""
        if len(content) != _FILE_BYTES:
            return
        old = array("q", content)
        marked = {(old[at], old[at + 1]) for at in (0, *_LARGE_SLOTS) if old[at + 1]}
        earlier = {(old[at], old[at + 1]): old[at + 2] for at in _SUSPECT_SLOTS}
        earlier = {case: until for case, until in earlier.items() if until > time()}
        self.culprits = marked & earlier.keys()
        self.suspects = {case: until for case, until in earlier.items() if case not in marked}
        for case in marked - self.culprits:
            log.warning("case %s/%s was being worked on when its engine ended", *case)
            self.suspect(case)

    def begin(self) -> None:
        """Starts a new file after culprits are set aside. A frozen predecessor keeps the old."""
        if self._path:
            try:
                self._path.unlink(missing_ok=True)
                self._path.write_bytes(self._slots)
                with self._path.open("r+b") as file:
                    self._slots = memoryview(mmap.mmap(file.fileno(), _FILE_BYTES)).cast("q")
            except OSError as error:
                log.warning("a case that kills this engine will not be found: %s", error)
        self._write_suspects()

    def running(self, tenant_id: int, number: int) -> None:
        self._slots[0], self._slots[1] = tenant_id, number

    def idle(self) -> None:
        self._slots[1] = 0

    @contextlib.contextmanager
    def running_in(self, step_context: StepContext, tenant_id: int, number: int) -> Iterator[None]:
        """Marks a step that can wait, and clears the mark while other cases run."""

        def unmarked(wait: Callable[..., Any]) -> Any:
            def waiting(*args: Any) -> Any:
                self.idle()
                try:
                    return wait(*args)
                finally:
                    self.running(tenant_id, number)

            return waiting

        step_context.offload, step_context.pause = (
            unmarked(step_context.offload),
            unmarked(step_context.pause),
        )
        self.running(tenant_id, number)
        try:
            yield
        finally:
            self.idle()

    @contextlib.contextmanager
    def large(self, case: CaseKey) -> Iterator[None]:
        if not self._free:
            yield
            return
        at = self._free.pop()
        self._slots[at], self._slots[at + 1] = case
        try:
            yield
        finally:
            self._slots[at + 1] = 0
            self._free.append(at)

    def is_suspect(self, case: CaseKey) -> bool:
        if case in self.suspects and self.suspects[case] < time():
            self.clear(case)
        return case in self.suspects

    def suspect(self, case: CaseKey) -> None:
        self.suspects[case] = int(time()) + _SUSPECT_SECONDS
        self._write_suspects()

    def clear(self, case: CaseKey) -> None:
        self.suspects.pop(case, None)
        self._write_suspects()

    def _write_suspects(self) -> None:
        newest = sorted(self.suspects.items(), key=lambda one: -one[1])
        for position, at in enumerate(_SUSPECT_SLOTS):
            case, until = newest[position] if position < len(newest) else ((0, 0), 0)
            self._slots[at : at + 3] = array("q", (*case, until))
