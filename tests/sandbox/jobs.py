"""What the tests run in helpers, which import this module."""

import os
import time
from pathlib import Path

from marina.core.refusals import Cause, Fault, Refusal

_kept = []


def spin(marker=None):
    if marker:
        Path(marker).write_text(str(os.getpid()))
    while True:
        pass


def wait_for(file):
    """Stays busy until the test says so."""
    while not Path(file).exists():
        pass
    return os.nice(0)


def refuse():
    raise Refusal(Cause.CONFLICT, "No.", (Fault("No.", "a/b", 3),))


def fail():
    raise KeyError("an inner detail")


def keep(megabytes):
    _kept.append(b"x" * (megabytes << 20))
    time.sleep(0.1)
    return os.getpid()


def surroundings():
    sockets = [fd for fd in range(1, 1024) if Path(f"/dev/fd/{fd}").is_socket()]
    return dict(os.environ), sockets
