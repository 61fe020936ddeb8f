"""Checks the operator's token before anything of a request's body is read."""

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from marina.core.limits import SPECIFICATION_BYTES
from marina.core.refusals import Refusal
from marina.store.credentials import API_KEY_PREFIX
from marina.web.problems import refusal_response
from marina_management.context import ManagementContext
from marina_management.parameters import caller_of

GUARDED = ("/api/", "/metrics")
_BODY_BYTES = 1024 * 1024


class TokenAuthentication:
    def __init__(self, app: ASGIApp, management: ManagementContext) -> None:
        self._app = app
        self._by_prefix: dict[str, ASGIApp] = {
            "/api/v1/imports": app,
            "/api/v1/references/": RequestBodyLimitMiddleware(app, SPECIFICATION_BYTES),
            "/": RequestBodyLimitMiddleware(app, _BODY_BYTES),
        }
        self._management = management

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"].startswith(GUARDED):
            request = Request(scope)
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            bearer = token.strip() if scheme.lower() == "bearer" else ""
            try:
                await self._management.check_token(bearer, caller_of(request))
                app = next(
                    one for at, one in self._by_prefix.items() if scope["path"].startswith(at)
                )
            except Refusal as refusal:
                if bearer.startswith(API_KEY_PREFIX):
                    mistake = "That is a tenant's API key, and this is the operator's port."
                    refusal = Refusal(refusal.cause, f"{refusal.message} {mistake}")
                app = refusal_response(refusal)
        await app(scope, receive, send)
