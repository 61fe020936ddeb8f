"""Makes a span of each request to the tenant port, in the caller's trace."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from marina.runtime import tracing

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})


async def serve_traced(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Serves a request. Its face names the span after the route, since a path may hold a token."""
    if scope["path"] == "/healthz" or "/static/" in scope["path"]:
        return await app(scope, receive, send)

    async def noting_status(message: Message) -> None:
        if message["type"] == "http.response.start":
            tracing.describe({"http.response.status_code": message["status"]})
            if message["status"] >= 500:
                tracing.fail(str(message["status"]))
        await send(message)

    parent = dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1")
    method = scope["method"] if scope["method"] in _METHODS else "_OTHER"
    with tracing.span(method, {"http.request.method": method}, parent, "SERVER"):
        await app(scope, receive, noting_status)
