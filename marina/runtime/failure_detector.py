"""How long others have been silent, counted only while the one who judges could have heard them."""

from collections.abc import Hashable, Iterable
from time import monotonic
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

# A longer gap between looks means that the judge was held up, and so perhaps was everyone.
_LONGEST_STEP_SECONDS = 0.75


class FailureDetector(Generic[Key]):
    def __init__(self) -> None:
        self._seconds: dict[Key, float] = {}
        self._looked_at = monotonic()
        self._grace = 0.0

    def look(self, silent: Iterable[Key]) -> dict[Key, float]:
        """Given who is silent now, for how many seconds each has been seen to be."""
        now = monotonic()
        step, self._looked_at = min(now - self._looked_at, _LONGEST_STEP_SECONDS), now
        if self._grace > 0:
            self._grace, step = self._grace - step, 0.0
        self._seconds = {key: self._seconds.get(key, -step) + step for key in silent}
        return self._seconds

    def excuse(self, seconds: float) -> None:
        """After an outage of the database, in which nobody could have been heard."""
        self._seconds, self._grace = {}, seconds
