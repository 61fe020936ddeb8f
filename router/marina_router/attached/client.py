"""Calls to an attached engine, with its failures sorted by what is known afterwards."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable
from urllib.parse import urlencode

from marina.core.caching import cached
from marina.core.documents import Element, parse
from marina.core.refusals import Cause, Refusal
from marina.store.attached_engines import AttachedEngine, list_attached, of_restored_tenants
from marina.store.fair_share import current_tenant
from marina.store.secrets import yawl_digest
from marina_router import outbound
from marina_router.delivery.announcements import FORM_HEADERS
from marina_router.routing.engines import OutcomeUnknown
from marina_router.routing.fan_out import MOST_BYTES, check_list_size
from marina_router.routing.router import Router, Tenant
from marina_router.yawl_import.connection import EngineFailure, content_of

CALL_SECONDS = 20.0
_CALLS_PER_TENANT = 16
_READ_ATTEMPTS = 3  # YAWL can answer a list with status 500 while cases change
_QUICK_CHARACTERS = 1 << 17
_STALE_HANDLE = "Invalid or expired session."
_ANYWHERE = outbound.parse_networks("0.0.0.0/0, ::/0")  # the operator gives these URLs


class EngineDown(Refusal):
    """The engine has not acted on the call."""


class _ServerError(OutcomeUnknown):
    pass


class AttachedEngines:
    """A router's view of the attached engines, and its logins at them."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._known: dict[int, AttachedEngine] = {}
        self.held: set[int] = set()  # those that must not be called
        self._revision = -1
        self._handles: dict[int, str] = {}
        self._room: dict[Hashable, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_CALLS_PER_TENANT)
        )
        self.http = outbound.Client(router.outbound.rules.with_networks(_ANYWHERE))

    async def current(self, revision: int = 0) -> dict[int, AttachedEngine]:
        """All of them by id, as of the router's revision or a later one that is given."""
        if (revision := max(revision, self._router.tenants.seen)) > self._revision:
            found = await self._router.read(list_attached)
            held = await self._router.read(of_restored_tenants) if found else set()
            if revision > self._revision:
                self.held = held
                self._known, self._revision = {one.id: one for one in found}, revision
        return self._known

    async def call(
        self, engine: AttachedEngine, interface: str, action: str, fields: dict[str, str]
    ) -> str:
        """Send a call once. Raises `EngineFailure`, `EngineDown` or `OutcomeUnknown`."""
        await self.current()
        if engine.id in self.held:
            raise unavailable(engine, "a tenant of it is a restored copy, and is not released")
        room = self._room[engine.id, current_tenant.get()]
        try:
            await asyncio.wait_for(room.acquire(), CALL_SECONDS)
        except TimeoutError:
            raise unavailable(engine, "too many calls wait for it") from None
        try:
            form = fields | {"action": action}
            if handle := self._handles.get(engine.id):
                try:
                    return await self._post(engine, interface, form | {"sessionHandle": handle})
                except EngineFailure as failure:
                    if str(failure) != _STALE_HANDLE:
                        raise
            handle = self._handles[engine.id] = await self._log_in(engine)
            return await self._post(engine, interface, form | {"sessionHandle": handle})
        finally:
            room.release()

    async def _log_in(self, engine: AttachedEngine) -> str:
        password = yawl_digest(self._router.vault.unseal(engine.secret))
        form = {"action": "connect", "userid": engine.account, "password": password}
        try:
            return await self._post(engine, "ib", form)
        except EngineFailure as failure:
            raise unavailable(engine, f"cannot log in: {failure}") from None
        except OutcomeUnknown as unknown:
            raise EngineDown(*unknown.args) from None

    async def _post(self, engine: AttachedEngine, interface: str, form: dict[str, str]) -> str:
        url, body = f"{engine.url}/{interface}", urlencode(form).encode()
        try:
            response = await self.http.request(
                "POST", url, body, FORM_HEADERS, CALL_SECONDS, MOST_BYTES
            )
        except (outbound.NotSent, outbound.ForbiddenUrl) as failure:
            raise unavailable(engine, failure) from None
        except outbound.Unreachable as failure:
            raise OutcomeUnknown(*_unavailable(engine, failure)) from None
        if response.status != 200:
            kind = _ServerError if response.status >= 500 else EngineDown
            raise kind(*_unavailable(engine, f"it answered with status {response.status}"))
        check_list_size(MOST_BYTES + 1 if response.truncated else len(response.body))
        return content_of(interface, response.body.decode(errors="replace"))


def _unavailable(engine: AttachedEngine, reason: object) -> tuple[Cause, str]:
    words = str(reason).rstrip(".")
    return Cause.UNAVAILABLE, f"The attached engine {engine.id} is not available: {words}."


def unavailable(engine: AttachedEngine, reason: object) -> EngineDown:
    return EngineDown(*_unavailable(engine, reason))


@cached
def attached_engines(router: Router) -> AttachedEngines:
    return AttachedEngines(router)


async def engines_of(tenant: Tenant) -> dict[int, AttachedEngine]:
    known = await attached_engines(tenant.router).current(tenant.record.revision)
    return {one: known[one] for one in tenant.attached if one in known}


async def send(
    router: Router, engine: AttachedEngine, interface: str, action: str, /, **fields: str
) -> str:
    """Make a call that changes something. It is never repeated."""
    return await attached_engines(router).call(engine, interface, action, fields)


async def ask(
    router: Router, engine: AttachedEngine, interface: str, action: str, /, **fields: str
) -> str:
    """Make a call that only reads, and repeat it after a server's error."""
    for _ in range(_READ_ATTEMPTS - 1):
        try:
            return await send(router, engine, interface, action, **fields)
        except _ServerError:
            await asyncio.sleep(0.02)
    return await send(router, engine, interface, action, **fields)


async def parsed(reply: str) -> Element:
    """Parse a reply, which may have several top elements, under one root."""
    document = f"<reply>{reply}</reply>"
    if len(reply) > _QUICK_CHARACTERS:
        return await asyncio.to_thread(parse, document, 4 * MOST_BYTES)
    return parse(document)


async def is_running(router: Router, engine: AttachedEngine, local_id: str) -> bool:
    try:
        await ask(router, engine, "ib", "getSpecificationIDForCase", caseID=local_id)
    except EngineFailure:
        return False
    return True


async def is_logged(router: Router, engine: AttachedEngine, local_id: str, event: str) -> bool:
    """Whether the engine's log has this event of a case. An engine may keep no log."""
    try:
        reply = await ask(
            router, engine, "logGateway", "getCaseEvent", caseid=local_id, event=event
        )
    except (EngineFailure, _ServerError):
        return False
    return "<timestamp>" in reply
