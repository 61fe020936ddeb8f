"""Typed caches that live as long as a specification, a tenant's revision or a router."""

from collections.abc import Awaitable, Callable, Hashable
from functools import wraps
from typing import Concatenate, ParamSpec, Protocol, TypeVar, cast


class HasCache(Protocol):
    @property
    def cache(self) -> dict[Hashable, object]:
        """The cached values. Only the decorators below read and write them."""


Owner = TypeVar("Owner", bound=HasCache)
Key = ParamSpec("Key")
Value = TypeVar("Value")


def cached(
    compute: Callable[Concatenate[Owner, Key], Value],
) -> Callable[Concatenate[Owner, Key], Value]:
    """Keep a function's results on its first argument, by its other arguments.

    Those are given by position. A call that raises leaves nothing behind.
    """
    function: Callable[..., object] = compute

    @wraps(compute)
    def lookup(owner: Owner, *key: Hashable) -> object:
        try:
            return owner.cache[function, key]
        except KeyError:
            pass
        return owner.cache.setdefault((function, key), function(owner, *key))

    return cast("Callable[..., Value]", lookup)


def cached_async(
    compute: Callable[Concatenate[Owner, Key], Awaitable[Value]],
) -> Callable[Concatenate[Owner, Key], Awaitable[Value]]:
    """Like `cached`, for a coroutine function. Calls that overlap each compute the value."""
    function: Callable[..., Awaitable[object]] = compute

    @wraps(compute)
    async def lookup(owner: Owner, *key: Hashable) -> object:
        if (function, key) in owner.cache:
            return owner.cache[function, key]
        return owner.cache.setdefault((function, key), await function(owner, *key))

    return cast("Callable[..., Awaitable[Value]]", lookup)
