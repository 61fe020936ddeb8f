"""Settings of the interpreter for a process on the request path."""

import gc


def collect_seldom() -> None:
    """Also speeds up imports, which make many objects and no garbage."""
    gc.set_threshold(50_000, 20, 100)


def settle_garbage_collector() -> None:
    """Call once all is imported. Default collections walk all of that, and double the p99."""
    gc.freeze()
    collect_seldom()
