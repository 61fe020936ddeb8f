"""What a worker's functions are given, and what they may raise."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from marina.schemas.fields import Data
from marina.schemas.items import Item

Shape = TypeVar("Shape")


@dataclass(frozen=True)
class Job:
    item: Item
    # Set once a result would be of no use: the lease is over, or the worker has given it up.
    cancelled: threading.Event = field(default_factory=threading.Event, repr=False)
    traceparent: str = ""  # of its case, if Marina is tracing

    @property
    def data(self) -> Data:
        """The task's input."""
        return self.item.data or {}

    def data_as(self, shape: type[Shape]) -> Shape:
        """The input as a dataclass or the like, with its dates and types checked."""
        return msgspec.convert(self.data, shape)


class TaskFailed(Exception):
    """Fails a job as any exception does, but with only this text, and at once for good if asked."""

    def __init__(self, reason: str, *, retry: bool = True) -> None:
        super().__init__(reason)
        self.retry = retry


@dataclass(frozen=True)
class Handler:
    function: Callable[[Job], object]
    retries: int
    backoff_seconds: float
    timeout_seconds: float | None
