"""The public's own rate of requests and share of memory, apart from those of a tenant's staff."""

import asyncio
from dataclasses import dataclass, field
from time import monotonic

from cachetools import TTLCache
from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from marina.core.refusals import Cause, Refusal
from marina.web.body_limit import BodyLimit
from marina_router.routing.memory import TenantShares, count_body
from marina_router.routing.router import Router

# Requests a second, and how many may come at once.
TENANT_RATE, ADDRESS_RATE = (20, 200), (2, 60)
_OVER_RATE_PAUSE_SECONDS = 0.5
_OVER_RATE_BYTES = 256 * 1024  # enough to show what was typed
_TOO_MANY = "Too many people are using these pages. Try again in a minute."


@dataclass(slots=True)
class _Bucket:
    rate: float
    burst: float
    used: float = 0
    at: float = field(default_factory=monotonic)

    def take(self) -> bool:
        now = monotonic()
        self.used, self.at = max(0, self.used - (now - self.at) * self.rate), now
        if self.used + 1 > self.burst:
            return False
        self.used += 1
        return True


class PublicLimits:
    """Counts a request before its body is read. Endpoints then refuse it with `check_rate`."""

    def __init__(self, pages: ASGIApp, router: Router) -> None:
        self._pages, self._router = pages, router
        self._buckets: TTLCache[int, _Bucket] = TTLCache(100_000, 600)
        self._shares: dict[int, TenantShares] = {}

    def _take(self, key: object, rate: tuple[int, int]) -> bool:
        bucket = self._buckets[hash(key)] = self._buckets.get(hash(key)) or _Bucket(*rate)
        return bucket.take()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name, address = scope["path_params"]["tenant"], (scope.get("client") or [""])[0]
        is_static = scope["path"].removeprefix(scope["root_path"]).startswith("/static/")
        admitted = scope["within_rate"] = is_static or (
            self._take((name, address), ADDRESS_RATE) and self._take(name, TENANT_RATE)
        )
        if not admitted:
            await asyncio.sleep(_OVER_RATE_PAUSE_SECONDS)
        limit = BodyLimit(scope, _OVER_RATE_BYTES, _TOO_MANY)

        async def counted() -> Message:
            message = await receive()
            if size := len(message.get("body", b"")):
                if not admitted:
                    limit.count(size)
                tenant = await self._router.tenant(name)
                await count_body(self._shares.setdefault(tenant.id, TenantShares()), size)
            return message

        await self._pages(scope, counted, send)


def check_rate(request: Request) -> None:
    if not request.scope["within_rate"]:
        raise Refusal(Cause.RATE, _TOO_MANY)
