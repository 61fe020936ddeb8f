"""Slows down the guessing of passwords, for every kind of login.

Attempts on one account from one address take turns, and wrong ones make the next wait. So trying
many at once gains nothing, and a stranger elsewhere cannot keep the rightful caller out.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from time import monotonic

from cachetools import TTLCache

from marina.core.refusals import Cause, Refusal
from marina.runtime.backoff import backoff

FREE_MISTAKES = 3
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 1.0
_MOST_WAITING = 20
_REMEMBERED = 50_000
_FORGOTTEN_AFTER_SECONDS = 900


@dataclass(slots=True)
class _Attempts:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: int = 0
    mistakes: int = 0
    next_at: float = 0.0


class LoginThrottle:
    def __init__(self) -> None:
        self._attempts: TTLCache[int, _Attempts] = TTLCache(_REMEMBERED, _FORGOTTEN_AFTER_SECONDS)

    async def attempt(
        self, account: Hashable, address: str, check: Callable[[], Awaitable[bool]]
    ) -> bool:
        """Waits for this attempt's turn, then returns whether `check` accepts the password."""
        key = hash((account, address))  # a stranger chooses the name, and its length
        attempts = self._attempts[key] = self._attempts.get(key) or _Attempts()
        if attempts.mistakes > FREE_MISTAKES and attempts.waiting >= _MOST_WAITING:
            await asyncio.sleep(_LONGEST_PAUSE_SECONDS)
            raise Refusal(Cause.RATE, "Too many wrong passwords. Try again in a minute.")
        attempts.waiting += 1
        try:
            async with attempts.turn:
                await asyncio.sleep(max(0, attempts.next_at - monotonic()))
                right = await check()
                attempts.mistakes = 0 if right else attempts.mistakes + 1
                attempts.next_at = monotonic() + _pause(attempts.mistakes)
                return right
        finally:
            attempts.waiting -= 1


def _pause(mistakes: int) -> float:
    return backoff(mistakes - FREE_MISTAKES, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
