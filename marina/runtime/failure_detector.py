"""Measures how long peers have been silent, counting only time in which they could be heard."""

from collections.abc import Hashable, Iterable
from time import monotonic
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

# A longer gap between observations means that this process, and perhaps all, were held up.
_LONGEST_STEP_SECONDS = 0.75


class FailureDetector(Generic[Key]):
    def __init__(self) -> None:
        self._seconds: dict[Key, float] = {}
        self._observed_at = monotonic()
        self._grace = 0.0

    def observe(self, silent: Iterable[Key]) -> dict[Key, float]:
        """Takes those who are silent now, and returns for how many seconds each has been."""
        now = monotonic()
        step, self._observed_at = min(now - self._observed_at, _LONGEST_STEP_SECONDS), now
        if self._grace > 0:
            self._grace, step = self._grace - step, 0.0
        self._seconds = {key: self._seconds.get(key, -step) + step for key in silent}
        return self._seconds

    def reset(self, seconds: float) -> None:
        """Forgets all silence and counts none for `seconds`, as after a database outage."""
        self._seconds, self._grace = {}, seconds
