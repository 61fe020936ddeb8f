"""The helper process: reads a job from its socket, runs it, writes the outcome, and so on.

It is started as a script, so that it loads neither asyncio nor anything of its parent's.
"""

import ctypes
import importlib
import os
import pickle
import resource
import signal
import struct
import sys
import traceback
from typing import Literal

from marina.core.expressions import saxon
from marina.core.refusals import Refusal

HEADER = struct.Struct("!Q")
# The pool stops a job at half of this. The kernel's limit catches what grows between two checks.
HARD_MEMORY_BYTES = 1024 * 1024 * 1024

Outcome = Literal["returned", "refused", "exhausted", "failed"]

_PR_SET_PDEATHSIG = 1


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(body)) + body


def _confine(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        if ceiling == resource.RLIM_INFINITY or ceiling > HARD_MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (HARD_MEMORY_BYTES, HARD_MEMORY_BYTES))
    if os.getppid() != parent:
        sys.exit()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ.clear()
    os.environ["TZ"] = "UTC"


def _answer(job: bytes) -> bytes:
    """Runs a job: a function with its arguments, or the name of a module to import."""
    try:
        if isinstance(asked := pickle.loads(job), str):
            importlib.import_module(asked)
            return frame(("returned", None))
        function, args = asked
        return frame(("returned", function(*args)))
    except Refusal as refusal:
        return frame(("refused", refusal))
    except MemoryError:
        return frame(("exhausted", None))
    except Exception:
        return frame(("failed", traceback.format_exc(limit=-20)))


def _serve(parent: int, offset: int) -> None:
    _confine(parent)
    saxon.fix_implicit_timezone(offset)
    saxon.run("1", "xml", "<warm/>", 0)  # start-up must not count against the first job
    os.dup2(1, 2)  # a failure to start was worth showing; what a tenant can print is not
    with open(0, "rb", closefd=False) as jobs, open(0, "wb", closefd=False) as outcomes:
        reply = frame(("returned", None))
        while True:
            outcomes.write(reply)
            outcomes.flush()
            header = jobs.read(HEADER.size)
            if not header:
                return
            reply = _answer(jobs.read(HEADER.unpack(header)[0]))


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
