"""One call to the JSON API: its bytes, what its replies mean, and when to try again. No I/O."""

import contextlib
import math
import random
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from importlib.metadata import version
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from marina.client.errors import PASSING, Invalid, MarinaError, Problem, RateLimited, Unavailable
from marina.client.records import Results

Reply = TypeVar("Reply")

USER_AGENT = f"Marina-Python/{version('yawl-marina')}"
LONGEST_WAIT_SECONDS = 60
MOST_IN_BATCH = 1000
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


def path(*steps: object) -> str:
    """Each stays one step, whatever it holds."""
    if record := next((one for one in steps if isinstance(one, msgspec.Struct)), None):
        raise TypeError(f"Pass the id of the {type(record).__name__}, not the record itself.")
    quoted = (quote(str(step).replace("/", "~"), safe=":", errors="replace") for step in steps)
    return "".join("/" + (step.replace(".", "%2E") or "-") for step in quoted)


def batches(entries: Iterable[object]) -> Iterator[list[msgspec.Raw]]:
    """Of no more entries or bytes than a request may have."""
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


class Call(Generic[Reply]):
    """Every attempt of a write carries the same key, so that it takes effect once."""

    def __init__(
        self,
        method: str,
        path: str,
        reply: type[Reply],
        body: object = None,
        *,
        query: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        wait_seconds: float = 0,
    ) -> None:
        for members in (body, query):
            if isinstance(members, Mapping) and isinstance(members.get("version"), float):
                raise TypeError('Pass a version as text, such as "0.10": a float makes that 0.1.')
        self.method, self.path, self.wait_seconds = method, path, wait_seconds
        self.content = body if body is None or isinstance(body, bytes) else encode(body)
        self.query = {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in (query or {}).items()
            if value not in (None, "")
        }
        self.headers = {}
        if method != "GET":
            self.headers["Idempotency-Key"] = quote(idempotency_key or uuid.uuid4().hex, safe="/:")
        self._reply: Any = reply
        self._failing_since = 0.0
        self._pause = _FIRST_PAUSE_SECONDS

    def read(self, response: httpx.Response) -> Reply:
        reply: Any = response.content
        if not response.is_success:
            error = _error_of(response)
            error.retry_after = _seconds_until(response.headers.get("retry-after", ""))
            raise error
        if self._reply is not bytes:
            try:
                reply = _decoder(self._reply).decode(reply)
            except msgspec.DecodeError:
                raise _foreign(response) from None
        typed: Reply = reply
        return typed

    def pause_after(self, outcome: Reply | MarinaError, retry_seconds: float) -> float | None:
        """How long to wait before the next attempt. None if this one was the last."""
        errors = [one.error for one in outcome.results] if isinstance(outcome, Results) else []
        if not any(isinstance(one, PASSING) for one in (outcome, *errors)):
            return None
        self._failing_since = self._failing_since or time.monotonic()
        left = self._failing_since + retry_seconds - time.monotonic()
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        asked = outcome.retry_after if isinstance(outcome, MarinaError) else 0
        return min(left, asked + pause * random.uniform(0.5, 1.5)) if left > asked else None


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date."""
    try:
        date = parsedate_tz(retry_after)
        return max(0.0, mktime_tz(date) - time.time() if date else float(int(retry_after)))
    except (ValueError, OverflowError):
        return 0


def _error_of(response: httpx.Response) -> MarinaError:
    with contextlib.suppress(msgspec.DecodeError):
        problem: Problem = _decoder(Problem).decode(response.content)
        return problem.error()
    return _foreign(response)


def _foreign(response: httpx.Response) -> MarinaError:
    status = response.status_code
    answer = f"{response.url.netloc.decode()} answered {status} {response.reason_phrase}"
    if status == httpx.codes.TOO_MANY_REQUESTS:
        return RateLimited(f"{answer}.", status)
    if response.has_redirect_location:
        return Invalid(f"{answer}, and points to {response.headers['location']:.200}.", status)
    if status in _GATEWAY_STATUSES:
        return Unavailable(f"{answer}.", status)
    return Invalid(f"{answer}, but not as Marina does. Is that its tenant port?", status)
