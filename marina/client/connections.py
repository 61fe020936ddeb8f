"""Sends calls over HTTP, blocking or async, and repeats those that got no answer."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any, Self, cast

import httpx

from marina.client.calls import Call, Steps, in_batches
from marina.client.transport import AsyncTransport, NoAnswer, Transport, as_no_answer, response_of
from marina.schemas.errors import Invalid, MarinaError, Unauthenticated, Unavailable
from marina.schemas.fields import MOST_IN_BATCH, Request
from marina.schemas.operations import PREFIX, AnyOperation, Out, Reply

DEFAULT_URL = "http://127.0.0.1:8080"
_FIRST_PAGE = 100  # later ones are larger, so the first entry comes soon and many come cheaply


@dataclass(frozen=True)
class Settings:
    url: str
    api_key: str = field(repr=False)
    timeout_seconds: float | None
    retry_seconds: float
    port: str = "tenant"  # or "admin"

    @classmethod
    def of(cls, url: str, api_key: str, timeout_seconds: float, retry_seconds: float) -> Self:
        url = (url or os.environ.get("MARINA_URL") or DEFAULT_URL).strip().rstrip("/")
        api_key = (api_key or os.environ.get("MARINA_API_KEY", "")).strip()
        if not is_address(url):
            raise Invalid(f"Marina's URL must look like {DEFAULT_URL}.")
        if not (api_key and api_key.isascii() and api_key.isprintable()):
            raise Unauthenticated("Set MARINA_API_KEY to a tenant's API key.")
        return cls(url.removesuffix(PREFIX), api_key, timeout_seconds, retry_seconds)


def is_address(url: str) -> bool:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        return False
    return parsed.scheme in ("http", "https") and bool(parsed.host) and (parsed.port or 0) < 65536


def _single(operation: AnyOperation, request: Request) -> Steps[Any]:
    return operation.give((yield Call(operation, request)))


class _Connection(ABC):
    """What both kinds of connection decide. Each adds only the waiting."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def invoke(self, operation: AnyOperation, request: Request) -> Any:
        """Does what the operation's method does."""
        match operation.style:
            case "single":
                return self.run(_single(operation, request))
            case "batch":
                return self.run(in_batches(operation, request))
            case "paged":
                return self._pages(operation, request)
            case "stream":
                return self._stream(Call(operation, request))

    @abstractmethod
    def run(self, steps: Steps[Any]) -> Any: ...
    @abstractmethod
    def _pages(self, operation: AnyOperation, request: Request) -> Any: ...
    @abstractmethod
    def _stream(self, call: Call[bytes]) -> Any: ...

    def _outcome(
        self, call: Call[Any], answer: Any, retry: bool = True
    ) -> tuple[Any, float | None]:
        """Gives the reply, and the pause before another attempt if one is due. Or else raises."""
        if isinstance(answer, NoAnswer):
            message = f"No answer from Marina at {self.settings.url}: {answer}."
            if self.settings.port == "admin":
                message += " Is it running, and is MARINA_ADMIN_URL right?"
            outcome: Any = Unavailable(message)
        else:
            try:
                outcome = call.read(answer, self.settings.port)
            except MarinaError as error:
                outcome = error
        pause = call.pause_after(outcome, self.settings.retry_seconds) if retry else None
        if pause is None and isinstance(outcome, MarinaError):
            raise outcome
        return outcome, pause


class Connection(_Connection):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.http = Transport(settings.url + PREFIX, settings.api_key, settings.timeout_seconds)

    def send(self, call: Call[Reply]) -> Reply:
        while True:
            try:
                answer: Any = self.http.request(call)
            except NoAnswer as error:
                answer = error
            reply, pause = self._outcome(call, answer)
            if pause is None:
                return cast(Reply, reply)
            time.sleep(pause)

    def run(self, steps: Steps[Out]) -> Out:
        reply = None
        try:
            while True:
                reply = self.send(steps.send(reply))
        except StopIteration as end:
            return cast(Out, end.value)

    def _pages(self, operation: AnyOperation, request: Request) -> Iterator[Any]:
        limit, cursor = _FIRST_PAGE, cast(str | None, "")
        while cursor is not None:
            page = self.send(Call(operation, request, cursor=cursor, limit=limit))
            yield from page.items
            limit, cursor = MOST_IN_BATCH, page.next_cursor

    def _stream(self, call: Call[bytes]) -> Iterator[bytes]:
        """Gives a file in pieces. It tries again only until the first has been handed on."""
        begun = False
        while True:
            answer: Any
            try:
                with as_no_answer(), self.http.stream(call) as answer:
                    if begun := answer.is_success:
                        yield from answer.iter_bytes()
                        return
                    answer.read()
                answer = response_of(answer)
            except NoAnswer as error:
                answer = error
            time.sleep(self._outcome(call, answer, retry=not begun)[1] or 0)


class AsyncConnection(_Connection):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.http = AsyncTransport(
            settings.url + PREFIX, settings.api_key, settings.timeout_seconds
        )

    async def send(self, call: Call[Reply]) -> Reply:
        while True:
            try:
                answer: Any = await self.http.request(call)
            except NoAnswer as error:
                answer = error
            reply, pause = self._outcome(call, answer)
            if pause is None:
                return cast(Reply, reply)
            await asyncio.sleep(pause)

    async def run(self, steps: Steps[Out]) -> Out:
        reply = None
        try:
            while True:
                reply = await self.send(steps.send(reply))
        except StopIteration as end:
            return cast(Out, end.value)

    async def _pages(self, operation: AnyOperation, request: Request) -> AsyncIterator[Any]:
        limit, cursor = _FIRST_PAGE, cast(str | None, "")
        while cursor is not None:
            page = await self.send(Call(operation, request, cursor=cursor, limit=limit))
            for entry in page.items:
                yield entry
            limit, cursor = MOST_IN_BATCH, page.next_cursor

    async def _stream(self, call: Call[bytes]) -> AsyncIterator[bytes]:
        begun = False
        while True:
            answer: Any
            try:
                with as_no_answer():
                    async with self.http.stream(call) as answer:
                        if begun := answer.is_success:
                            async for piece in answer.aiter_bytes():
                                yield piece
                            return
                        await answer.aread()
                answer = response_of(answer)
            except NoAnswer as error:
                answer = error
            await asyncio.sleep(self._outcome(call, answer, retry=not begun)[1] or 0)
