"""One authenticated request, as an endpoint sees it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

from fastapi import Request, Response
from sqlalchemy import Connection

from marina.core.commands import AnyCommand, Launch, Read
from marina.core.items import SERVICE, Actor
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.refusals import Cause, Refusal
from marina.store.credentials import ApiKey
from marina.store.steps import first_reply
from marina.web.body_limit import BodyLimit
from marina.web.json_encoding import decode, encode
from marina_router.rest.idempotency import Claim
from marina_router.routing.memory import count_body
from marina_router.routing.router import Router, Tenant
from marina_router.services import cases
from marina_router.services.api_keys import Keyring
from marina_router.services.cases import Answer, Expected, IdempotentRequest, NumberInUse

Body = TypeVar("Body")

BODY_BYTES = SPECIFICATION_BYTES
_TOO_LARGE = f"A request's body may be {BODY_BYTES >> 20} MB at most."
# A repeat under the same idempotency key is tried anew after these.
PASSING = frozenset({Cause.UNAVAILABLE, Cause.RATE, Cause.QUOTA})


class Call(Request):
    router: Router
    tenant: Tenant
    key: ApiKey
    request_id: str
    success: int  # the status of a reply that is no refusal
    claim: Claim | None = None
    waited = 0.0
    unfinished = False  # part of a batch was refused for a passing cause
    # Undoes what this attempt has done, if its caller gets a concurrent repeat's reply instead.
    superseded: Callable[[], Awaitable[object]] | None = None
    _content: bytes | None = None

    async def authenticate(self, even_suspended: bool = False) -> None:
        scheme, _, secret = self.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise Refusal(
                Cause.UNAUTHENTICATED, 'Send an API key in the header "Authorization: Bearer KEY".'
            )
        keyring: Keyring = self.app.state.keyring
        self.tenant, self.key = await keyring.authenticate(secret.strip(), even_suspended)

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

    async def json(self) -> Any:
        if not hasattr(self, "_decoded"):
            self._decoded = decode(await self.body())
        return self._decoded

    async def until_disconnected(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            await asyncio.sleep(0)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Time spent in here is the caller's wish, and does not count as latency."""
        started = monotonic()
        try:
            yield
        finally:
            self.waited += monotonic() - started

    @property
    def actor(self) -> Actor:
        return Actor(self.key.name, SERVICE)

    def once(self, position: int = 0) -> IdempotentRequest | None:
        """`position` tells apart the commands of one request."""
        return IdempotentRequest(self.claim.request_id(position)) if self.claim else None

    async def run(
        self, number: int, command: AnyCommand, expected: type[Expected], position: int = 0
    ) -> Answer[Expected]:
        once = None if isinstance(command, Read) else self.once(position)
        return await cases.run(self.tenant, number, self.actor, command, expected, once)

    async def launched(self, position: int = 0) -> int:
        """The case that an earlier attempt has launched, whatever has been loaded since; or 0."""
        if not (self.claim and self.claim.repeated):
            return 0
        number, request_id = self.claim.use.case_numbers[position], self.claim.request_id(position)
        return number if await self.tenant.read(first_reply, number, request_id) else 0

    async def launch(self, specification_id: int, command: Launch, position: int = 0) -> int:
        """The endpoint must say with `@launches` how many cases it may launch."""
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
        """As `Router.change`. The endpoint must return what `query` does."""
        claim = self.claim

        def answered(connection: Connection, tenant_id: int) -> Body:
            body = query(connection, tenant_id)
            if claim and not claim.keep(connection, self.success, bytes(self.reply(body).body)):
                raise Refusal(Cause.CONFLICT, "A repeat of this request has come first.")
            return body

        body = await self.tenant.change(answered)
        if claim:
            claim.answered = True
        return body

    def reply(self, body: object) -> Response:
        if isinstance(body, Response):
            return body
        if body is None:
            return Response(status_code=self.success)
        return Response(encode(body), self.success, media_type="application/json")
