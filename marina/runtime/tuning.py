"""Settings of the interpreter for a process on the request path."""

import asyncio
import ctypes
import gc
import sys

# In glibc, each thread's own arena would keep up to 64 MB that no trim gives back. A setting made
# later is too late for an engine: Ray starts its threads before any of Marina's code runs.
PROCESS_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1"}

_TRIM_BYTES = 32 * 1024 * 1024
_TRIM_SECONDS = 1.0
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MAPPED_BYTES = 32 * 1024 * 1024  # the most that glibc allows
_KEPT_BYTES = 64 * 1024 * 1024
_freed = 0
_QUICK_OBJECTS = 300_000  # a full collection of these takes about 30 ms
_settled_objects = 0


def collect_seldom() -> None:
    """Makes garbage collection rare, which also speeds up imports."""
    gc.set_threshold(50_000, 20, 100)


def settle_garbage_collector() -> None:
    """Exempts all that is imported from collections, which would otherwise double the p99."""
    global _settled_objects
    gc.freeze()
    _settled_objects = sys.getallocatedblocks()
    collect_seldom()
    if _IS_GLIBC:
        # glibc would give each large copy's pages back at once, and the next copy would take a
        # fault for every page, which costs more than copying it. `note_freed` gives them back.
        _libc.mallopt(_M_MMAP_THRESHOLD, _MAPPED_BYTES)
        _libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def note_freed(size: int) -> None:
    """Once much has been freed, gives it back to the system. glibc would keep it for good."""
    global _freed
    before, _freed = _freed, _freed + size
    if before < _TRIM_BYTES <= _freed:
        asyncio.get_running_loop().call_later(_TRIM_SECONDS, _collect)


def _collect() -> None:
    global _freed
    _freed = 0
    # Collections go by the number of objects, and large data is only a few.
    gc.collect(2 if sys.getallocatedblocks() - _settled_objects < _QUICK_OBJECTS else 1)
    asyncio.get_running_loop().call_later(_TRIM_SECONDS, _give_back)


def _give_back() -> None:
    # While large work goes on, it would take the same pages again. A further call is then due.
    if _IS_GLIBC and _freed < _TRIM_BYTES:
        _libc.malloc_trim(0)
