"""Serves `/yawl-{tenant}/…` as a plain ASGI app: a framework would cost more than the call."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from time import monotonic

from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from marina.core.limits import CASE_DATA_BYTES, SPECIFICATION_BYTES
from marina.core.refusals import Cause, Refusal
from marina.runtime import tracing
from marina.runtime.memory import SMALL
from marina.web.body_limit import BodyLimit
from marina_router.routing.memory import count_body, in_slices
from marina_router.routing.router import Router, Tenant
from marina_router.services import audit
from marina_router.services.yawl_xml.markup import failure
from marina_router.yawl import forms
from marina_router.yawl.auditing import RECORDED_READS, record_read
from marina_router.yawl.calls import ACTIONS, A, Call, E, Perform

PREFIX = "/yawl-"
_XML = "text/xml; charset=UTF-8"
_CONTENT_TYPE = (b"content-type", _XML.encode())
# A document that names the XHTML namespace would otherwise run its scripts in a browser.
_INERT = (b"content-security-policy", b"sandbox")
_INERT_HEADERS = {_INERT[0].decode(): _INERT[1].decode()}
_OTHER_FIELDS_BYTES = 1 << 16
_STATUS = {Cause.NOT_FOUND: 404, Cause.UNAVAILABLE: 503}
log = logging.getLogger(__name__)

WithAttached = Callable[[Call, str, Perform], Awaitable[str | AsyncIterator[bytes]]]


class Interfaces:
    def __init__(self, router: Router, with_attached: WithAttached) -> None:
        """`with_attached` performs the actions of a tenant that has attached engines."""
        self._router = router
        self._with_attached = with_attached

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = monotonic(), 200
        name, _, rest = scope["path"][len(PREFIX) :].partition("/")
        interface = rest.partition("/")[0]
        tenant = None
        reply: str | AsyncIterator[bytes] = ""
        try:
            if interface not in ACTIONS or "\0" in name:
                raise Refusal(Cause.NOT_FOUND, "The interfaces are /ia, /ib, /ix and /logGateway.")
            tenant = await self._router.tenant(name)
            if scope["method"] != "HEAD":
                reply = await self._perform(tenant, interface, scope, receive)
        except Refusal as refusal:
            reply = failure(refusal.message)
            if tenant is None:
                status = _STATUS.get(refusal.cause, 200)
            elif refusal.cause is Cause.FORBIDDEN:
                audit.denied(tenant)
        except ClientDisconnect:
            return
        except Exception:
            log.exception("a call on %r failed", scope["path"])
            reply = failure("Marina could not do this. The operator's log has the cause.")
        if isinstance(reply, str):
            body = (reply if interface == E else f"<response>{reply}</response>").encode()
            headers = [_CONTENT_TYPE, _INERT, (b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": status, "headers": headers})
            if len(body) > SMALL:
                send = in_slices(send)
            await send({"type": "http.response.body", "body": body})
        else:
            await StreamingResponse(reply, 200, _INERT_HEADERS, _XML)(
                scope, receive, in_slices(send)
            )
        if tenant:
            self._router.meter.count(tenant.id, monotonic() - began)

    async def _perform(
        self, tenant: Tenant, interface: str, scope: Scope, receive: Receive
    ) -> str | AsyncIterator[bytes]:
        message = await receive()
        if message["type"] == "http.request" and not message.get("more_body"):
            body: bytes = message.get("body", b"")
            if len(body) > SMALL:
                await count_body(tenant.traffic.shares, len(body))
        else:
            body = await _long_body(tenant, message, scope, receive, interface)
        if query := scope["query_string"]:
            body += b"&" + query
        form = forms.decode(body)
        name = form.get("action", "")
        if (action := ACTIONS[interface].get(name)) is None:
            unknown = f'There is no action "{name[:80]}" on /{interface}.'
            raise Refusal(Cause.INVALID, unknown if name else "The field action is missing.")
        if tracing.tracer:
            tracing.describe({"marina.tenant": tenant.name}, f"{interface} {name}")
        client = scope["client"]
        call = Call(tenant, form, client[0] if client else "")
        if action.needs_handle:
            await call.authenticate()
        caller = audit.Caller(call.actor.name or audit.NOBODY, "yawl", call.address, name)
        audit.current_caller.set(caller)
        if tenant.attached:
            reply = await self._with_attached(call, interface, action.perform)
        else:
            reply = await action.perform(call)
        if name in RECORDED_READS:
            await record_read(call, name)
        return reply


async def _long_body(
    tenant: Tenant, message: Message, scope: Scope, receive: Receive, interface: str
) -> bytes:
    document = SPECIFICATION_BYTES if interface == A else CASE_DATA_BYTES
    encoded = 3 * document + _OTHER_FIELDS_BYTES  # an encoded byte takes up to three
    too_large = f"The request is too large: a document may be {document >> 20} MB."
    limit = BodyLimit(scope, encoded, too_large)
    body = bytearray()
    while message["type"] == "http.request":
        body += (chunk := message.get("body", b""))
        limit.count(len(chunk))
        await count_body(tenant.traffic.shares, len(chunk))
        if not message.get("more_body"):
            return bytes(body)
        message = await receive()
    raise ClientDisconnect
