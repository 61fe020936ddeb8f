"""Serves a request of the management API, whose token has been checked."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from marina.schemas.operations import Asked, Operation, Reply
from marina.web.routes import Route, RouteTable, response_of
from marina.web.validation import read_request
from marina_management.context import ManagementContext
from marina_management.parameters import caller_of


class Call(Request):
    """One request, as a handler sees it."""

    management: ManagementContext
    actor: str  # as the audit log names the caller
    paging: tuple[Any, int]  # of a list in pages: where it goes on, and its limit


Handler = Callable[[Call, Asked], Awaitable[Reply | Response]]


class Routes:
    """The handlers of one module, which share a heading in the OpenAPI document."""

    def __init__(self, tag: str) -> None:
        self.routes: list[Route] = []
        self._tag = tag

    def serves(
        self, operation: Operation[..., Asked, Reply, Any, Any]
    ) -> Callable[[Handler[Asked, Reply]], Handler[Asked, Reply]]:
        """Registers the operation's handler. One that takes a file reads it from the call."""

        def register(handler: Handler[Asked, Reply]) -> Handler[Asked, Reply]:
            self.routes.append(Route(operation, handler, self._tag))
            return handler

        return register


class ManagementApi:
    def __init__(self, routes: RouteTable[Route]) -> None:
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (found := self._routes.find(scope["method"], scope["path"])):
            return await self._routes.no_route(scope["path"])(scope, receive, send)
        (route, in_path), call = found, Call(scope, receive)
        call.management, call.actor = call.app.state.management, f"API from {caller_of(call)}"
        body, query = await call.body() if route.operation.in_body else b"", scope["query_string"]
        for name in route.operation.in_headers:  # percent-encoded, or else UTF-8 as it is
            sent = call.headers.get(name, "").encode("latin-1")
            in_path = in_path | {name: unquote(sent).strip()}
        asked, paging = read_request(route.operation, in_path, query, body, text_in_body=True)
        if paging:
            call.paging = (paging.cursor or paging.after, paging.limit)
        await response_of(route.operation, await route.handler(call, asked))(scope, receive, send)
