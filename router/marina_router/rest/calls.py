"""One authenticated request, as a handler sees it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

from fastapi import Request, Response
from sqlalchemy import Connection

from marina.core.commands import AnyCommand, Launch, Read
from marina.core.items import SERVICE, Actor
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.refusals import Cause, Refusal
from marina.schemas.fields import Paging
from marina.schemas.operations import AnyOperation
from marina.web.body_limit import BodyLimit
from marina.web.routes import response_of
from marina_router.routing.memory import count_body
from marina_router.routing.router import Tenant
from marina_router.services import cases
from marina_router.services.api_keys import ApiKey, Keyring
from marina_router.services.cases import Answer, Expected, IdempotentRequest, NumberInUse
from marina_router.services.idempotency import Claim

Body = TypeVar("Body")

BODY_BYTES = SPECIFICATION_BYTES
_TOO_LARGE = f"A request's body may be {BODY_BYTES >> 20} MB at most."
# A repeat under the same idempotency key is tried anew after these.
TRANSIENT = frozenset({Cause.UNAVAILABLE, Cause.RATE, Cause.QUOTA})
# Tenants' files are shown as they are, so nothing in them may run.
INERT = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}


class Call(Request):
    operation: AnyOperation
    keyring: Keyring
    tenant: Tenant
    key: ApiKey
    request_id: str
    paging: Paging  # of a list in pages
    claim: Claim | None = None
    with_key: IdempotentRequest | None = None  # in place of a claim, for its one command
    waited = 0.0
    unfinished = False  # part of a batch was refused for a transient cause
    # Undoes what this attempt has done, if its caller gets a concurrent repeat's reply instead.
    superseded: Callable[[], Awaitable[object]] | None = None
    _content: bytes | None = None

    async def authenticate(self, even_suspended: bool = False) -> None:
        scheme, _, secret = self.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise Refusal(
                Cause.UNAUTHENTICATED, 'Send an API key in the header "Authorization: Bearer KEY".'
            )
        self.tenant, self.key = await self.keyring.authenticate(secret.strip(), even_suspended)

    async def body(self) -> bytes:
        if self._content is None:
            limit = BodyLimit(self.scope, BODY_BYTES, _TOO_LARGE)
            limit.count(0)
            received = bytearray()
            async for chunk in self.stream():
                received += chunk
                limit.count(len(chunk))
                await count_body(self.tenant.traffic.shares, len(chunk))
            self._content = bytes(received)
        return self._content

    async def until_disconnected(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            await asyncio.sleep(0)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Keeps a wait that the caller has asked for out of the measured latency."""
        started = monotonic()
        try:
            yield
        finally:
            self.waited += monotonic() - started

    @property
    def actor(self) -> Actor:
        return Actor(self.key.name, SERVICE)

    def once(self, position: int = 0) -> IdempotentRequest | None:
        """Gives a command's id across repeats. `position` tells apart those of one request."""
        return IdempotentRequest(self.claim.request_id(position)) if self.claim else self.with_key

    async def run(
        self, number: int, command: AnyCommand, expected: type[Expected], position: int = 0
    ) -> Answer[Expected]:
        once = None if isinstance(command, Read) else self.once(position)
        return await cases.run(self.tenant, number, self.actor, command, expected, once)

    async def launched(self, position: int = 0) -> int:
        """Gives the case that an earlier attempt has launched, whatever was loaded since, or 0."""
        return await self.claim.launched(position) if self.claim else 0

    async def launch(self, specification_id: int, command: Launch, position: int = 0) -> int:
        """Launches a case. The route must say with `launches` how many it may launch."""
        tenant, claim = self.tenant, self.claim
        if claim is None:
            return await cases.launch(tenant, specification_id, self.actor, command)
        number = claim.use.case_numbers[position]
        # The number itself keeps out a duplicate, so a first attempt can skip the look-up.
        once = IdempotentRequest(claim.request_id(position), claim.repeated)
        while True:
            try:
                await cases.launch_as(tenant, number, specification_id, self.actor, command, once)
                return number
            except NumberInUse:
                await cases.skip_numbers_in_use(tenant)
                number = await claim.replace_number(position, number)

    async def change(self, query: Callable[[Connection, int], Body]) -> Body:
        """Runs `Tenant.change`, and keeps what `query` returns as the reply to repeats."""
        claim = self.claim

        def answered(connection: Connection, tenant_id: int) -> Body:
            body = query(connection, tenant_id)
            reply = response_of(self.operation, body)
            if claim and not claim.keep(connection, reply.status_code, bytes(reply.body)):
                raise Refusal(Cause.CONFLICT, "A repeat of this request has come first.")
            return body

        body = await self.tenant.change(answered)
        if claim:
            claim.answered = True
        return body

    def document(self, content: str | bytes) -> Response:
        """Replies with a file of the operation's media type."""
        return Response(content, headers=INERT, media_type=self.operation.media_type)
