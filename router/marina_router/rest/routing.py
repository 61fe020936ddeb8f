"""Serves a request of the JSON API: admits it, reads it, calls its handler once, and replies."""

import hashlib
import logging
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from fastapi import Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from marina.core.refusals import Cause, Refusal
from marina.runtime import tracing
from marina.runtime.retry import ignoring_refusals
from marina.schemas.cases import Cases, OfCase
from marina.schemas.operations import PREFIX, Asked, Operation, Reply
from marina.schemas.secrets import Secrets
from marina.web import problems
from marina.web.routes import Route, RouteTable, response_of
from marina.web.validation import read_request
from marina_router.rest.auditing import record_denial, record_read
from marina_router.rest.calls import TRANSIENT, Call
from marina_router.rest.request_ids import current_request
from marina_router.routing.router import Router
from marina_router.services import audit, idempotency
from marina_router.services.api_keys import Keyring, check_allowed
from marina_router.services.cases import NeedsClaim, case_number
from marina_router.services.records import AnsweredStep

Handler = Callable[[Call, Asked], Awaitable[Reply | Response]]
FromStep = Callable[[Call, AnsweredStep], Awaitable[Reply]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TenantRoute(Route):
    even_suspended: bool
    reveals_secret: bool
    launches: Callable[[Any], int]
    from_step: FromStep[Any] | None


class Routes:
    """The handlers of one module, which share a heading in the OpenAPI document."""

    def __init__(self, tag: str) -> None:
        self.routes: list[TenantRoute] = []
        self._tag = tag

    def serves(
        self,
        operation: Operation[..., Asked, Reply, Any, Any],
        *,
        even_suspended: bool = False,
        reveals_secret: bool = False,
        launches: Callable[[Asked], int] = lambda _: 0,
        from_step: FromStep[Reply] | None = None,
    ) -> Callable[[Handler[Asked, Reply]], Handler[Asked, Reply]]:
        """Registers the operation's handler, which returns the reply or raises a `Refusal`.

        `even_suspended` lets a suspended tenant call it, so that its workers lose nothing.
        `reveals_secret` encrypts the reply where it is kept for repeats. `launches` tells how many
        cases a request may launch, whose numbers are then fixed with its idempotency key.
        `from_step` is for a handler that makes one step, with `call.once()`. The key is then stored
        with that step, from which this makes the reply to a repeat.
        """

        def register(handler: Handler[Asked, Reply]) -> Handler[Asked, Reply]:
            options = (even_suspended, reveals_secret, launches, from_step)
            self.routes.append(TenantRoute(operation, handler, self._tag, *options))
            return handler

        return register


class TenantApi:
    """The ASGI app for all of /api, so that the portal's error pages are never seen there."""

    def __init__(self, router: Router, routes: RouteTable[TenantRoute]) -> None:
        self._router, self._routes, self._keyring = router, routes, Keyring(router)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id = os.urandom(8).hex()
        if found := self._routes.find(scope["method"], scope["path"]):
            call = Call(scope, receive)
            call.keyring = self._keyring
            call.operation = found[0].operation
            call.request_id = request_id
            response = await self._serve(call, *found)
        else:
            response = self._routes.no_route(scope["path"], request_id)
        response.raw_headers += (
            (b"x-request-id", request_id.encode()),
            (b"cache-control", b"no-store"),
            (b"x-content-type-options", b"nosniff"),
        )
        await response(scope, receive, send)

    async def _serve(self, call: Call, route: TenantRoute, in_path: dict[str, str]) -> Response:
        started, context = monotonic(), current_request.set(call.request_id)
        try:
            body = await _admit(call, route)
            query = call.scope["query_string"]
            asked, call.paging = read_request(route.operation, in_path, query, body)
            key = call.headers.get(idempotency.HEADER) if route.operation.writes else None
            if key is None:
                reply = await route.handler(call, asked)
                if route.operation.method == "GET":
                    await record_read(call, asked)
                return response_of(route.operation, reply)
            return await _answer_once(call, key, route, asked)
        except Exception as error:
            return _failure(call, error, in_path)
        finally:
            current_request.reset(context)
            if hasattr(call, "tenant"):
                self._router.meter.count(call.tenant.id, monotonic() - started - call.waited)


async def _admit(call: Call, route: TenantRoute) -> bytes:
    """Checks the caller's key, rate and rights, and only then reads the body."""
    await call.authenticate(route.even_suspended)
    name, request = f"{call.key.name} (key {call.key.id})", f"{call.method} {call.scope['path']}"
    client = call.scope["client"]
    audit.current_caller.set(audit.Caller(name, "api", client[0] if client else "", request))
    if tracing.tracer:
        _describe_span(call)
    await call.tenant.admit()
    check_allowed(call.key, route.operation)
    if "\0" in call.scope["path"]:
        raise Refusal(Cause.NOT_FOUND, "No name holds the character U+0000.")
    body = await call.body()
    if body.startswith(b"--") and call.headers.get("content-type", "").startswith("multipart/"):
        advice = "With curl, that is --data-binary @FILE."
        raise Refusal(Cause.INVALID, f"Send the content itself, not a form. {advice}")
    return body


def _describe_span(call: Call) -> None:
    route = PREFIX + call.operation.path
    about = {"http.route": route, "marina.request_id": call.request_id}
    tracing.describe({**about, "marina.tenant": call.tenant.name}, f"{call.method} {route}")


def _failure(call: Call, error: Exception, in_path: dict[str, str]) -> Response:
    if isinstance(error, ClientDisconnect):
        error = Refusal(Cause.INVALID, "The request was cut off.")
    if isinstance(error, Refusal):
        if error.cause is Cause.FORBIDDEN and hasattr(call, "tenant"):
            record_denial(call, in_path)
        return problems.refusal_response(error, call.request_id)
    log.error("%s %r failed", call.method, call.scope["path"], exc_info=error)
    detail = "The operator's log has the cause."
    return problems.problem_response(problems.problem(500, "internal", detail, call.request_id))


async def _answer_once(call: Call, key: str, route: TenantRoute, asked: object) -> Response:
    """Gives every request under this idempotency key the same reply."""

    async def response_from(step: AnsweredStep) -> Response:
        assert route.from_step
        return response_of(route.operation, await route.from_step(call, step))

    request = repr((call.method, call.scope["path"], call.scope["query_string"])).encode()
    if route.operation is Secrets.put:  # or the stored hash would let a value be guessed
        request += key.encode()
    if models := call.key.rights.models:  # or it could get a reply that was for a wider key
        request += repr(models).encode()
    digest = hashlib.sha256(request + await call.body()).hexdigest()
    claim = idempotency.Claim(call.tenant, key, digest, route.reveals_secret, response_from)
    # A reply can be about a case without any command to it. An erasure's own reply stays.
    if isinstance(asked, OfCase) and route.operation is not Cases.erase:
        with ignoring_refusals():
            claim.cases.add(case_number(str(asked.case)))
    refused = None
    call.with_key = claim.with_step() if route.from_step else None
    if call.with_key:
        try:
            return response_of(route.operation, await route.handler(call, asked))
        except NeedsClaim:
            pass
        except Refusal as refusal:  # perhaps because an earlier attempt has succeeded
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            refused = refusal
    call.claim, call.with_key = claim, None
    if first := await claim.make(route.launches(asked)):
        return first
    try:
        if refused and not claim.repeated:
            raise refused
        response = response_of(route.operation, await route.handler(call, asked))
    except Refusal as refusal:
        if refusal.cause in TRANSIENT:
            raise
        response = problems.refusal_response(refusal, call.request_id)
    settled = response if call.unfinished else await claim.settle(response)
    if call.superseded and settled.body != response.body:
        await call.superseded()
    return settled
