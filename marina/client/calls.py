"""One call to the JSON API: its bytes, what its replies mean, and when to try again. No I/O."""

import contextlib
import math
import random
import secrets
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, Generic, NamedTuple, cast
from urllib.parse import quote, urlencode

import httpx
import msgspec
from msgspec.structs import replace

from marina.runtime import tracing
from marina.runtime.backoff import backoff
from marina.schemas.errors import (
    TRANSIENT,
    Invalid,
    MarinaError,
    Problem,
    RateLimited,
    Result,
    Results,
    Unavailable,
)
from marina.schemas.fields import BATCH, MOST_IN_BATCH, Request
from marina.schemas.operations import NOTHING, Asked, Operation, Out, Reply

USER_AGENT = f"Marina-Python/{version('yawl-marina')}"
_BATCH_BYTES = 4 * 1024 * 1024
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2.0
_GATEWAY_STATUSES = (408, 502, 503, 504)
_encode = msgspec.json.Encoder(decimal_format="number").encode


def encode(value: object) -> bytes:
    encoded = _encode(value)
    if b"null" not in encoded:
        return encoded
    # JSON has no infinity, and the null that stands in for it would pass for "no value".
    return _encode(_spelt_out(msgspec.to_builtins(value, builtin_types=(Decimal, msgspec.Raw))))


def _spelt_out(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spelt_out(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_spelt_out(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "INF" if value > 0 else "-INF"
    return value


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, float_hook=Decimal)


def _path_step(value: object) -> str:
    """Quotes an id so that it stays one step of the path, whatever it holds."""
    if isinstance(value, msgspec.Struct):
        raise TypeError(f"Pass the id of the {type(value).__name__}, not the record itself.")
    quoted = quote(str(value).replace("/", "~"), safe=":", errors="replace")
    return quoted.replace(".", "%2E") or "-"


def _query_value(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    return value.isoformat() if isinstance(value, datetime) else value


def _members(request: Request, fields: Mapping[str, str]) -> dict[str, object]:
    """Gives these fields by their names in HTTP. None stands for a field's default, if any."""
    members = {}
    for name, field in fields.items():
        value = getattr(request, field)
        if value is msgspec.UNSET or (value is None and _has_default(type(request), field)):
            continue
        if isinstance(value, float) and name == "version":
            raise TypeError('Pass a version as text, such as "0.10": a float makes that 0.1.')
        members[name] = tuple(value) if field == _batch_field(type(request)) else value
    return members


@cache
def _has_default(request: type[Request], name: str) -> bool:
    [field] = (one for one in msgspec.structs.fields(request) if one.name == name)
    return not field.required and field.default is not msgspec.UNSET


@cache
def _batch_field(request: type[Request]) -> str | None:
    fields = msgspec.structs.fields(request)
    return next(
        (one.name for one in fields if BATCH in getattr(one.type, "__metadata__", ())), None
    )


def batches(entries: Iterable[object]) -> Iterator[list[msgspec.Raw]]:
    """Encodes entries, in groups of no more entries or bytes than a request may have."""
    batch: list[msgspec.Raw] = []
    size = 0
    for entry in map(encode, entries):
        if batch and (len(batch) == MOST_IN_BATCH or size + len(entry) > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(msgspec.Raw(entry))
        size += len(entry)
    if batch:
        yield batch


class Response(NamedTuple):
    host: str
    status: int
    headers: Mapping[str, str]  # by name in lower case
    content: bytes


class Call(Generic[Reply]):
    """A request in HTTP's terms. Every attempt of a write has the same idempotency key."""

    def __init__(
        self, operation: Operation[..., Asked, Reply, Any, Any], request: Asked, **paging: object
    ) -> None:
        self.method, self.target = operation.method, operation.path
        if operation.in_path:
            steps = {name: _path_step(getattr(request, f)) for name, f in operation.in_path.items()}
            self.target = operation.path.format_map(steps)
        if operation.in_query or paging:
            given = _members(request, operation.in_query) | paging
            query = {name: _query_value(value) for name, value in given.items() if value != ""}
            self.target += "?" + urlencode(query, doseq=True)
        self.content: Any = None
        if operation.takes_file:
            file = cast(Any, request).file
            self.content = Path(file).read_bytes() if isinstance(file, str | PathLike) else file
        elif operation.in_body:
            self.content = encode(_members(request, operation.in_body))
        in_headers = _members(request, operation.in_headers) if operation.in_headers else {}
        self.headers = {name: quote(str(value)) for name, value in in_headers.items() if value}
        if traceparent := tracing.current():
            self.headers[tracing.HEADER] = traceparent
        if self.method != "GET":
            key = getattr(request, "idempotency_key", None)
            self.headers["Idempotency-Key"] = (
                quote(key, safe="/:") if key else secrets.token_hex(16)
            )
        self.wait_seconds: float = getattr(request, "wait_seconds", 0)
        self._reply = operation.reply
        self._failing_since = 0.0
        self._failures = 0

    def read(self, response: Response, port: str) -> Reply:
        """Decodes the reply, or raises the error that the response stands for."""
        reply: Any = response.content
        if not 200 <= response.status < 300:
            error = _error_of(response, port)
            error.retry_after = _seconds_until(response.headers.get("retry-after", ""))
            raise error
        if self._reply is NOTHING:
            reply = None
        elif self._reply is not bytes:
            try:
                reply = _decoder(self._reply).decode(reply)
            except msgspec.DecodeError:
                raise _not_from_marina(response, port) from None
        typed: Reply = reply
        return typed

    def pause_after(self, outcome: Reply | MarinaError, retry_seconds: float) -> float | None:
        """How long to wait before the next attempt. None if this one was the last."""
        errors = [one.error for one in outcome.results] if isinstance(outcome, Results) else []
        if not any(isinstance(one, TRANSIENT) for one in (outcome, *errors)):
            return None
        self._failing_since = self._failing_since or time.monotonic()
        left = self._failing_since + retry_seconds - time.monotonic()
        self._failures += 1
        pause = backoff(self._failures, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        asked = outcome.retry_after if isinstance(outcome, MarinaError) else 0
        return min(left, asked + pause * random.uniform(0.5, 1.5)) if left > asked else None


# A method that takes several calls, written without I/O: it yields each, and is sent its reply.
Steps = Generator[Call[Any], Any, Out]


def in_batches(
    operation: Operation[..., Asked, Results, Any, Any], request: Asked
) -> Steps[list[Result]]:
    """Sends the request's `Batch` in as many calls as it needs."""
    field = _batch_field(type(request))
    assert field
    if isinstance(entries := getattr(request, field), str):  # "12" would be the cases 1 and 2
        raise TypeError(f"Pass the {field} as a list.")
    results: list[Result] = []
    for some in batches(str(one) if isinstance(one, int) else one for one in entries):
        results += (yield Call(operation, replace(request, **{field: some}))).results
    return results


def _seconds_until(retry_after: str) -> float:
    """Reads a Retry-After header, which holds seconds or a date."""
    try:
        date = parsedate_tz(retry_after)
        return max(0.0, mktime_tz(date) - time.time() if date else float(int(retry_after)))
    except (ValueError, OverflowError):
        return 0


def _error_of(response: Response, port: str) -> MarinaError:
    with contextlib.suppress(msgspec.DecodeError):
        problem: Problem = _decoder(Problem).decode(response.content)
        return problem.error()
    return _not_from_marina(response, port)


def _not_from_marina(response: Response, port: str) -> MarinaError:
    status = response.status
    answer = f"{response.host} answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status == httpx.codes.TOO_MANY_REQUESTS:
        return RateLimited(f"{answer}.", status)
    if httpx.codes.is_redirect(status) and "location" in response.headers:
        return Invalid(f"{answer}, and points to {response.headers['location']:.200}.", status)
    if status in _GATEWAY_STATUSES:
        return Unavailable(f"{answer}.", status)
    return Invalid(f"{answer}, but not as Marina does. Is that its {port} port?", status)
