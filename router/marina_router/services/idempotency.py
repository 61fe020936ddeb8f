"""Makes a write take effect once per `Idempotency-Key`.

A write that is one step of one case first sends its key along, and the engine commits both or
neither. A repeat is then answered from that step.

Otherwise the key is claimed before anything else, which fixes a request id and any case numbers.
Every attempt, on whichever router, sends its commands under those, so engines give it their first
replies. A write that needs no engine keeps its reply in its own transaction.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Protocol, TypeVar

from fastapi import Response
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.protocol.messages import StepKey
from marina.runtime.retry import with_retries
from marina.store import idempotency
from marina.store.database import DatabaseUnavailable
from marina.store.idempotency import KeyUse
from marina.store.secrets import token_digest
from marina.store.steps import AnsweredStep, answered_step, first_reply
from marina.web import problems
from marina.web.problems import refusal_of_parameter
from marina_router.routing.router import Router, Tenant
from marina_router.services.cases import IdempotentRequest, next_number, watch_cases

HEADER = "Idempotency-Key"
KEY_LENGTH = 255
_SWEEP_SECONDS = 60
_SWEEP_ROWS = 1000
_REPEATS_SECONDS = 2.0
_ERASED = "This request has been answered before, and its reply was erased with a case."


Reply = TypeVar("Reply")


class Change(Protocol):
    """Runs a write as `Tenant.change` does, and keeps its reply in the same transaction."""

    def __call__(self, query: Callable[[Connection, int], Reply]) -> Awaitable[Reply]: ...


def _command_id(request_id: str, position: int = 0) -> str:
    return f"{request_id}.{position}"


class Claim:
    """One attempt's use of an idempotency key."""

    def __init__(
        self,
        tenant: Tenant,
        key: str,
        request_hash: str,
        holds_secret: bool,
        response_from: Callable[[AnsweredStep], Awaitable[Response]],
    ) -> None:
        if not 0 < len(key) <= KEY_LENGTH:
            raise refusal_of_parameter(HEADER, f"An {HEADER} has 1 to {KEY_LENGTH} characters.")
        self.use = KeyUse(request_hash, secrets.token_hex(12), [])
        self.repeated = False
        self.answered = False  # by this very attempt
        self.cases = watch_cases()  # the reply is erased with any of these
        self._router = tenant.router
        self._tenant = tenant
        self._key = (tenant.id, token_digest(key))
        self._holds_secret = holds_secret
        self._response_from = response_from

    def with_step(self) -> IdempotentRequest | None:
        """Names a command that stores the key itself, unless the tenant is repeating requests.

        A key in use makes the commit fail, which is costly for the engine's other tenants.
        """
        if monotonic() < self._tenant.traffic.repeats_until:
            return None
        key = StepKey(self._key[1], self.use.request_hash, secrets.token_hex(12))
        return IdempotentRequest(_command_id(key.request_id), False, key)

    async def make(self, launches: int) -> Response | None:
        """Claims the key. Gives the first reply, if there has been one."""
        router, tenant, request_hash = self._router, self._tenant, self.use.request_hash
        numbers = [await next_number(tenant) for _ in range(launches)]
        mine = KeyUse(request_hash, self.use.request_id, numbers)
        self.use = await with_retries(
            lambda: router.database.write_statement(idempotency.claim_key, *self._key, mine)
        )
        self.repeated = self.use.request_id != mine.request_id
        if self.repeated:
            tenant.traffic.numbers.extendleft(reversed(numbers))
            tenant.traffic.repeats_until = monotonic() + _REPEATS_SECONDS
        if self.use.request_hash != request_hash:
            message = f"This {HEADER} has been used for another request."
            raise refusal_of_parameter(HEADER, message, Cause.CONFLICT)
        return await self._replay(self.use) if self.use.status else None

    def request_id(self, position: int) -> str:
        return _command_id(self.use.request_id, position)

    async def launched(self, position: int) -> int:
        """Gives the case that an earlier attempt has launched, or 0."""
        if not self.repeated:
            return 0
        number = self.use.case_numbers[position]
        return (
            number if await self._tenant.read(first_reply, number, self.request_id(position)) else 0
        )

    async def replace_number(self, position: int, taken: int) -> int:
        router = self._router
        choice = (position, taken, await next_number(self._tenant))
        return await with_retries(
            lambda: router.database.write(idempotency.replace_case_number, *self._key, *choice)
        )

    def keep(self, connection: Connection, status: int, body: bytes) -> bool:
        """Stores the reply. Gives False if another attempt has been answered first."""
        secret = self._router.vault.seal(body.decode()) if self._holds_secret else ""
        plain, cases = b"" if secret else body, tuple(self.cases)
        return idempotency.keep_reply(connection, *self._key, status, plain, secret, cases)

    async def settle(self, response: Response) -> Response:
        """Gives the reply that all attempts give: this one, unless another came first."""
        if self.answered:
            return response
        router, reply = self._router, (response.status_code, bytes(response.body))
        if await with_retries(lambda: router.database.write_statement(self.keep, *reply)):
            return response
        first = await router.read(idempotency.read_key, *self._key)
        return await self._replay(first) if first else response

    async def _replay(self, use: KeyUse) -> Response:
        if use.status == idempotency.ERASED:
            raise Refusal(Cause.NOT_FOUND, _ERASED)
        if use.status == idempotency.IN_STEP:
            command = (use.case_numbers[0], _command_id(use.request_id))
            step = await self._tenant.read(answered_step, *command)
            if step is None:
                raise Refusal(Cause.NOT_FOUND, _ERASED)
            response = await self._response_from(step)
        else:
            body = self._router.vault.unseal(use.secret) if use.secret else use.reply
            media_type = problems.MEDIA_TYPE if use.status >= 400 else "application/json"
            response = Response(body, use.status, media_type=media_type if body else None)
        response.headers["Idempotency-Replayed"] = "true"
        return response


async def delete_expired_keys(router: Router) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        with contextlib.suppress(DatabaseUnavailable):
            while await router.database.write_statement(
                idempotency.delete_expired_keys, _SWEEP_ROWS
            ):
                pass
