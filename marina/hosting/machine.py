"""What a supervisor finds out about its machine and its own processes."""

import contextlib
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

_SETTLED_SECONDS = 30  # by then a process has opened all its ports
log = logging.getLogger(__name__)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def short_folder(link: Path) -> Iterator[None]:
    """A folder for sockets, whose paths may have about 100 characters. `link` leads to it."""

    def remove() -> None:
        if link.is_symlink():
            if link.readlink().match("/tmp/marina-sockets-*"):
                shutil.rmtree(link.readlink(), ignore_errors=True)
            link.unlink()

    link.parent.mkdir(exist_ok=True)
    remove()
    link.symlink_to(tempfile.mkdtemp(prefix="marina-sockets-", dir="/tmp"))
    try:
        yield
    finally:
        remove()


class Descendants:
    def __init__(self) -> None:
        self._ports: dict[psutil.Process, set[int]] = {}

    def listening_ports(self) -> tuple[int, ...]:
        known, self._ports = self._ports, {}
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process in known and time.time() - process.create_time() > _SETTLED_SECONDS:
                    self._ports[process] = known[process]
                else:
                    sockets = process.net_connections("tcp")
                    self._ports[process] = {
                        one.laddr[1] for one in sockets if one.laddr and one.status == "LISTEN"
                    }
        return tuple(sorted(set().union(*self._ports.values())))

    def kill_frozen(self) -> None:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.status() == psutil.STATUS_STOPPED:
                    log.warning(
                        "process %s is frozen while writers wait, and is killed", process.pid
                    )
                    process.kill()
