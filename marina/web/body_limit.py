"""The limit on the size of a request's body."""

from starlette.datastructures import Headers
from starlette.types import Scope

from marina.core.refusals import Cause, Refusal


class BodyLimit:
    """Refuses a body, with `message`, once its declared or received size passes `limit`."""

    def __init__(self, scope: Scope, limit: int, message: str) -> None:
        declared = Headers(raw=scope["headers"]).get("content-length", "")
        self._declared = int(declared) if declared.isdecimal() else 0
        self._received = 0
        self._limit, self._message = limit, message

    def count(self, size: int) -> None:
        self._received += size
        if max(self._declared, self._received) > self._limit:
            raise Refusal(Cause.LIMIT, self._message)
