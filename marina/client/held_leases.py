"""A worker's leases: extends them while they are held, and ends them in batches."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from marina.client.calls import Call, batches
from marina.client.connections import AsyncConnection
from marina.schemas.errors import Conflict, MarinaError, NotFound
from marina.schemas.leases import Leases
from marina.schemas.operations import AnyOperation

Ending = Literal["complete", "fail", "throw", "release"]
_Outcome = asyncio.Future[MarinaError | None]

_OPERATIONS: dict[str, AnyOperation] = {
    "complete": Leases.complete_batch,
    "fail": Leases.fail_batch,
    "throw": Leases.throw_many,
    "release": Leases.release_many,
    "extend": Leases.extend_many,
}

log = logging.getLogger("marina.worker")


class HeldLeases:
    def __init__(self, connection: AsyncConnection, lease_seconds: float) -> None:
        self.on_loss: dict[str, Callable[[], object]] = {}  # by lease, for each that is held
        self._connection = connection
        self._lease_seconds = lease_seconds
        self._waiting: dict[Ending, list[tuple[object, _Outcome]]] = {}
        self._senders: set[asyncio.Task[None]] = set()

    async def keep_alive(self) -> None:
        """Extends all leases, so often that each outlives two failed extensions."""
        while True:
            await asyncio.sleep(self._lease_seconds / 4)
            held = list(self.on_loss)
            errors = await self._send("extend", held, {"lease_seconds": self._lease_seconds})
            for lease, error in zip(held, errors, strict=True):
                if isinstance(error, Conflict | NotFound) and lease in self.on_loss:
                    self.on_loss.pop(lease)()

    async def end(self, how: Ending, entry: object) -> MarinaError | None:
        """Ends a lease, in one batch with all that are waiting. Gives the refusal, if any."""
        outcome: _Outcome = asyncio.get_running_loop().create_future()
        if how not in self._waiting:
            self._waiting[how] = []
            self._senders.add(sender := asyncio.create_task(self._send_waiting(how)))
            sender.add_done_callback(self._senders.discard)
        self._waiting[how].append((entry, outcome))
        return await outcome

    def abandon(self) -> None:
        for sender in self._senders:
            sender.cancel()

    async def _send_waiting(self, how: Ending) -> None:
        while waiting := self._waiting[how]:
            self._waiting[how] = []
            errors = await self._send(how, [entry for entry, _ in waiting], {})
            for (_, outcome), error in zip(waiting, errors, strict=True):
                if not outcome.done():
                    outcome.set_result(error)
        del self._waiting[how]

    async def _send(
        self, action: str, entries: Sequence[object], rest: Mapping[str, object]
    ) -> list[MarinaError | None]:
        operation = _OPERATIONS[action]
        errors: list[MarinaError | None] = []
        for some in batches(entries):
            call = Call(operation, operation.request(some, **rest))
            call.headers.clear()  # a repeat is harmless, and an idempotency key costs two commits
            try:
                errors += [one.error for one in (await self._connection.send(call)).results]
            except MarinaError as error:
                log.warning("Could not %s %d leases. %s", action, len(some), error)
                errors += [error] * len(some)
        return errors
