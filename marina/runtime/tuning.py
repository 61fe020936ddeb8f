"""Settings of the interpreter for a process on the request path."""

import asyncio
import ctypes
import gc
import sys

_TRIM_BYTES = 32 * 1024 * 1024
_TRIM_SECONDS = 1.0
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")
_M_ARENA_MAX = -8
_freed = 0
_QUICK_OBJECTS = 300_000  # a full collection of these takes about 30 ms
_settled_objects = 0


def collect_seldom() -> None:
    """Makes garbage collection rare, which also speeds up imports."""
    gc.set_threshold(50_000, 20, 100)
    if _IS_GLIBC:  # each thread's own arena would keep up to 64 MB that no trim gives back
        _libc.mallopt(_M_ARENA_MAX, 1)


def settle_garbage_collector() -> None:
    """Exempts all that is imported from collections, which would otherwise double the p99."""
    global _settled_objects
    gc.freeze()
    _settled_objects = sys.getallocatedblocks()
    collect_seldom()


def note_freed(size: int) -> None:
    """Once much has been freed, gives it back to the system. glibc would keep it for good."""
    global _freed
    before, _freed = _freed, _freed + size
    if before < _TRIM_BYTES <= _freed:
        asyncio.get_running_loop().call_later(_TRIM_SECONDS, _trim)


def _trim() -> None:
    global _freed
    _freed = 0
    # Collections go by the number of objects, and large data is only a few.
    gc.collect(2 if sys.getallocatedblocks() - _settled_objects < _QUICK_OBJECTS else 1)
    if _IS_GLIBC:
        _libc.malloc_trim(0)
