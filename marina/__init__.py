"""Entry points: the command line, the Python client and the offline runner."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from marina.client import (
        AsyncClient,
        BusinessError,
        Client,
        Job,
        MarinaError,
        TaskFailed,
        Worker,
    )

__all__ = ["AsyncClient", "BusinessError", "Client", "Job", "MarinaError", "TaskFailed", "Worker"]


def __getattr__(name: str) -> object:
    """Imports the client on first use, since httpx would double the time of `marina --help`."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import marina.client

    return getattr(marina.client, name)
