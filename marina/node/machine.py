"""What a supervisor finds out about its machine and its own processes."""

import contextlib
import logging
import math
import os
import resource
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

_SETTLED_SECONDS = 30  # a process that has no port by then needs none
_FILES = 65_536
log = logging.getLogger(__name__)


def cores() -> int:
    """Counts the cores that this process may use, which in a container can be few."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # no limit reads "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(count or 1, math.ceil(quota / period))
    return count or 1


def allow_many_connections() -> None:
    """Raises the limit on open files, which on many systems is only 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        wanted = _FILES if hard == resource.RLIM_INFINITY else min(_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


@contextlib.contextmanager
def short_folder(link: Path) -> Iterator[None]:
    """Makes a folder at `link` whose real path is short enough for sockets' 100 characters."""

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
        """Lists the ports of all descendants. That is slow, so each is asked until it has some."""
        known, self._ports = self._ports, {}
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                is_old = time.time() - process.create_time() > _SETTLED_SECONDS
                if known.get(process) or (process in known and is_old):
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
