"""Settings of the interpreter for a process on the request path."""

import gc


def settle_garbage_collector() -> None:
    """Call once all is imported. Default collections walk all of that, and double the p99."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
