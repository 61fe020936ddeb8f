"""Entry points: the command line, the Python client and the offline runner."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from marina.client import Client, Job, MarinaError, TaskFailed, Worker

__all__ = ["Client", "Job", "MarinaError", "TaskFailed", "Worker"]


def __getattr__(name: str) -> object:
    """Importing httpx would take most of the time that `marina --help` has."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import marina.client

    return getattr(marina.client, name)
