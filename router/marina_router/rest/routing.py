"""What every route of the JSON API does around its endpoint.

An endpoint is an async function with a parameter `call: Call`, and by custom a pydantic model as
`body`. It returns plain data, which its return annotation describes in the OpenAPI document, or a
`Response`. It may raise a `Refusal`.
"""

import hashlib
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from time import monotonic
from typing import Any, TypeVar, get_args, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from marina.core.refusals import Cause, Refusal
from marina.web import problems
from marina_router.rest import idempotency
from marina_router.rest.calls import PASSING, Call
from marina_router.rest.queries import check_query
from marina_router.rest.request_ids import REQUEST_ID, current_request

Endpoint = Callable[..., Awaitable[Any]]
Marked = TypeVar("Marked", bound=Endpoint)
Handler = Callable[[Request], Coroutine[Any, Any, Response]]

PREFIX = "/api/v1"
_KEY_PARAMETER = {
    "name": idempotency.HEADER,
    "in": "header",
    "description": "For 24 hours, a repeat of this request gets the first reply and does nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": idempotency.KEY_LENGTH},
}
_JSON = (b"content-type", b"application/json")
log = logging.getLogger(__name__)

_only_reading: set[Endpoint] = set()
_under_way: set[Endpoint] = set()
_revealing: set[Endpoint] = set()
_launching: dict[Endpoint, Callable[[Any], int]] = {}


def only_reads(endpoint: Marked) -> Marked:
    """For a POST that changes nothing, which a read-only key may therefore send."""
    _only_reading.add(endpoint)
    return endpoint


def concerns_work_under_way(endpoint: Marked) -> Marked:
    """A suspended tenant may still call it, so that its workers lose nothing."""
    _under_way.add(endpoint)
    return endpoint


def reveals_secret(endpoint: Marked) -> Marked:
    """Its reply is encrypted where it is kept for repeats."""
    _revealing.add(endpoint)
    return endpoint


def launches(count: Callable[[Any], int]) -> Callable[[Marked], Marked]:
    """`count` is given the body."""

    def mark(endpoint: Marked) -> Marked:
        _launching[endpoint] = count
        return endpoint

    return mark


def routes(tag: str) -> APIRouter:
    return APIRouter(
        prefix=PREFIX,
        tags=[tag],
        route_class=TenantRoute,
        responses=problems.documented(),
        generate_unique_id_function=lambda route: route.name,
    )


class TenantRoute(APIRoute):
    def __init__(self, path: str, endpoint: Endpoint, **options: Any) -> None:
        self.writes = set(options["methods"]) != {"GET"} and endpoint not in _only_reading
        self.even_suspended = endpoint in _under_way
        if self.writes:
            extra = options.get("openapi_extra") or {}
            options["openapi_extra"] = extra | {"parameters": [_KEY_PARAMETER]}
        super().__init__(path, _answering(endpoint, self.writes), **options)

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def serve(request: Request) -> Response:
            call, started = Call(request.scope, request.receive), monotonic()
            call.router, call.success = request.app.state.router, self.status_code or 200
            call.request_id = os.urandom(8).hex()
            context = current_request.set(call.request_id)
            try:
                await self._admit(call)
                response = await handle(call)
            except Exception as error:
                response = _failure(call, error, self.endpoint)
            finally:
                current_request.reset(context)
            if hasattr(call, "tenant"):
                seconds = monotonic() - started - call.waited
                call.router.meter.count(call.tenant.id, seconds)
            response.raw_headers += (
                (REQUEST_ID, call.request_id.encode()),
                (b"cache-control", b"no-store"),
                (b"x-content-type-options", b"nosniff"),
            )
            return response

        return serve

    async def _admit(self, call: Call) -> None:
        await call.authenticate(self.even_suspended)
        await call.tenant.admit()
        if self.writes and call.key.read_only:
            raise Refusal(Cause.FORBIDDEN, "This API key is read-only.")
        if "\0" in call.scope["path"]:
            raise Refusal(Cause.NOT_FOUND, "No name holds the character U+0000.")
        check_query(self, call)
        body = await call.body()
        if body.startswith(b"--") and call.headers.get("content-type", "").startswith("multipart/"):
            advice = "With curl, that is --data-binary @FILE."
            raise Refusal(Cause.INVALID, f"Send the content itself, not a form. {advice}")
        if body and self.body_field:
            await call.json()
            # `curl -d` calls everything a form.
            others = [header for header in call.headers.raw if header[0] != _JSON[0]]
            call.scope["headers"][:] = [*others, _JSON]


def _members(endpoint: Endpoint) -> list[str]:
    hints = get_type_hints(endpoint).values()
    kinds = [kind for hint in hints for kind in (hint, *get_args(hint)) if isinstance(kind, type)]
    return [name for kind in kinds if issubclass(kind, BaseModel) for name in kind.model_fields]


def _failure(call: Call, error: Exception, endpoint: Endpoint) -> Response:
    if isinstance(error, RequestValidationError):
        error = problems.refusal_of(error, _members(endpoint))
    elif isinstance(error, ClientDisconnect):
        error = Refusal(Cause.INVALID, "The request was cut off.")
    if isinstance(error, Refusal):
        return problems.refusal_response(error, call.request_id)
    log.error("%s %r failed", call.method, call.scope["path"], exc_info=error)
    described = problems.problem(500, "internal", "The operator's log has the cause.")
    described["request_id"] = call.request_id
    return problems.problem_response(described)


def _answering(endpoint: Endpoint, writes: bool) -> Endpoint:
    @wraps(endpoint)
    async def answer(**arguments: Any) -> Response:
        call: Call = arguments["call"]
        key = call.headers.get(idempotency.HEADER) if writes else None
        if key is None:
            return call.reply(await endpoint(**arguments))
        return await _answer_once(call, key, endpoint, arguments)

    return answer


async def _answer_once(
    call: Call, key: str, endpoint: Endpoint, arguments: dict[str, Any]
) -> Response:
    claim = call.claim = idempotency.Claim(call.tenant, key, endpoint in _revealing)
    request = repr((call.method, call.scope["path"], call.scope["query_string"])).encode()
    count = _launching[endpoint](arguments["body"]) if endpoint in _launching else 0
    if first := await claim.make(hashlib.sha256(request + await call.body()).hexdigest(), count):
        return first
    try:
        response = call.reply(await endpoint(**arguments))
    except Refusal as refusal:
        if refusal.cause in PASSING:
            raise
        response = problems.refusal_response(refusal, call.request_id)
    settled = response if call.unfinished else await claim.settle(response)
    if call.superseded and settled.body != response.body:
        await call.superseded()
    return settled
