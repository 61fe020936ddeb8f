"""Carries calls, and repeats those that got no answer."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, cast

import httpx

from marina.client.calls import MOST_IN_BATCH, USER_AGENT, Call, Reply, batches
from marina.client.errors import Invalid, MarinaError, Unauthenticated, Unavailable
from marina.client.records import Page, Result, Results

Entry = TypeVar("Entry")

DEFAULT_URL = "http://127.0.0.1:8080"
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Settings:
    url: str
    api_key: str = field(repr=False)
    timeout_seconds: float
    retry_seconds: float

    @classmethod
    def of(cls, url: str, api_key: str, timeout_seconds: float, retry_seconds: float) -> Self:
        url = (url or os.environ.get("MARINA_URL") or DEFAULT_URL).strip().rstrip("/")
        api_key = (api_key or os.environ.get("MARINA_API_KEY", "")).strip()
        if not _is_address(url):
            raise Invalid(f"Marina's URL must look like {DEFAULT_URL}.")
        if not (api_key and api_key.isascii() and api_key.isprintable()):
            raise Unauthenticated("Set MARINA_API_KEY to a tenant's API key.")
        return cls(url.removesuffix("/api/v1"), api_key, timeout_seconds, retry_seconds)

    def of_client(self) -> dict[str, Any]:
        encrypted = self.url.lower().startswith("https")
        return {
            "base_url": f"{self.url}/api/v1",
            "headers": {"Authorization": f"Bearer {self.api_key}", "User-Agent": USER_AGENT},
            "trust_env": encrypted,  # a proxy would see the key otherwise
            "verify": encrypted,  # loading certificates takes longer than a call
        }

    def of_request(self, call: Call[Any]) -> dict[str, Any]:
        seconds = self.timeout_seconds + call.wait_seconds
        return {
            "method": call.method,
            "url": call.path,
            "params": call.query,
            "content": call.content,
            "headers": call.headers,
            "timeout": httpx.Timeout(seconds, connect=_CONNECT_SECONDS),
        }

    def silence(self, error: httpx.RequestError) -> Unavailable:
        return Unavailable(f"No answer from Marina at {self.url}: {error or 'it took too long'}.")


def _is_address(url: str) -> bool:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        return False
    return parsed.scheme in ("http", "https") and bool(parsed.host) and (parsed.port or 0) < 65536


def _outcome(
    settings: Settings, call: Call[Reply], answer: httpx.Response | httpx.RequestError
) -> Reply | MarinaError:
    try:
        return call.read(answer) if isinstance(answer, httpx.Response) else settings.silence(answer)
    except MarinaError as error:
        return error


def _unwrap(outcome: Reply | MarinaError) -> Reply:
    if isinstance(outcome, MarinaError):
        raise outcome
    return outcome


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.http = httpx.Client(**settings.of_client())

    def send(self, call: Call[Reply]) -> Reply:
        while True:
            try:
                answer: Any = self.http.request(**self.settings.of_request(call))
            except httpx.RequestError as error:
                answer = error
            outcome = _outcome(self.settings, call, answer)
            if (pause := call.pause_after(outcome, self.settings.retry_seconds)) is None:
                return _unwrap(outcome)
            time.sleep(pause)

    def get(self, path: str, reply: type[Reply], **query: object) -> Reply:
        return self.send(Call("GET", path, reply, query=query))

    def post(self, path: str, reply: type[Reply], body: object = None) -> Reply:
        return self.send(Call("POST", path, reply, body))

    def delete(self, path: str, **query: object) -> None:
        self.send(Call("DELETE", path, bytes, query=query))

    def listed(self, path: str, entry: type[Entry], **query: object) -> list[Entry]:
        """For a list that has no pages."""
        return self.get(path, _page_of(entry), **query).items

    def pages(self, path: str, entry: type[Entry], **query: object) -> Iterator[Entry]:
        """Pages grow, so that the first entry comes soon and many come cheaply."""
        limit, cursor = 100, cast(str | None, "")
        while cursor is not None:
            page = self.get(path, _page_of(entry), cursor=cursor, limit=limit, **query)
            yield from page.items
            limit, cursor = MOST_IN_BATCH, page.next_cursor

    def each(
        self, path: str, member: str, entries: Iterable[object], rest: Mapping[str, object] = {}
    ) -> list[Result]:
        """`entries` go into the body's `member`, in as many requests as they need."""
        replies = [self.post(path, Results, {member: some, **rest}) for some in batches(entries)]
        return [result for reply in replies for result in reply.results]

    def download(self, path: str, **query: object) -> Iterator[bytes]:
        """Only its beginning is tried again: what has been handed on cannot be taken back."""
        call, begun = Call("GET", path, bytes, query=query), False
        while True:
            answer: Any
            try:
                with self.http.stream(**self.settings.of_request(call)) as answer:
                    if begun := answer.is_success:
                        yield from answer.iter_bytes()
                        return
                    answer.read()
            except httpx.RequestError as error:
                answer = error
            outcome = _outcome(self.settings, call, answer)
            if begun or (pause := call.pause_after(outcome, self.settings.retry_seconds)) is None:
                raise cast(MarinaError, outcome)
            time.sleep(pause)


def _page_of(entry: type[Entry]) -> type[Page[Entry]]:
    return cast(type[Page[Entry]], cast(Any, Page)[entry])


class AsyncConnection:
    """For workers, whose long polls must end the moment that they are told to stop."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.http = httpx.AsyncClient(**settings.of_client())

    async def send(self, call: Call[Reply]) -> Reply:
        while True:
            try:
                answer: Any = await self.http.request(**self.settings.of_request(call))
            except httpx.RequestError as error:
                answer = error
            outcome = _outcome(self.settings, call, answer)
            if (pause := call.pause_after(outcome, self.settings.retry_seconds)) is None:
                return _unwrap(outcome)
            await asyncio.sleep(pause)


class Resource:
    """The operations on one kind of thing."""

    def __init__(self, connection: Connection) -> None:
        self._api = connection
