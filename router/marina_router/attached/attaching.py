"""Makes what is on a newly attached engine its owner's, with the import behind `import-yawl`."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import msgspec

from marina.core.documents import serialize
from marina.core.items import SERVICE, Actor
from marina.core.refusals import Cause, Refusal
from marina.core.versions import normal_version
from marina.store.attached_cases import OPEN, cases_at
from marina.store.attached_engines import AttachedEngine, AttachReport
from marina.store.fleet import State
from marina_router.attached import client, ids, sync
from marina_router.routing.engines import OutcomeUnknown
from marina_router.routing.router import Router
from marina_router.services.yawl_xml.markup import failure
from marina_router.yawl import ACTIONS
from marina_router.yawl.calls import Call
from marina_router.yawl.forms import Form
from marina_router.yawl_import.connection import Connection, EngineFailure, content_of, tree_of
from marina_router.yawl_import.importer import YawlImport
from marina_router.yawl_import.targets import key_of

# Until its services have switched to Marina, the engine goes on numbering cases itself.
NUMBERS_LEFT_TO_ENGINE = 10_000
_IMPORTER = Actor("operator", SERVICE)


class _FromThread(Connection):
    """Lets the import, which blocks, make its calls in the router's loop."""

    def __init__(self, call: Callable[[str, str, dict[str, str]], Awaitable[str]]) -> None:
        self._call, self._loop = call, asyncio.get_running_loop()

    def text(self, interface: str, action: str, **fields: str) -> str:
        async def answer() -> str:
            return await self._call(interface, action, fields)

        waiting = asyncio.run_coroutine_threadsafe(answer(), self._loop)
        return waiting.result(3 * client.CALL_SECONDS)  # or it would outlive a loop that has ended


async def attach(router: Router, engine: AttachedEngine) -> None:
    """Copy specifications, accounts and services, and record the cases. It can be repeated."""
    worklist_url = ids.announcement_url(router, engine, "worklist")
    engine = await sync.change_engine(router, engine, worklist_url=worklist_url)
    listener = ids.announcement_url(router, engine, "listener")
    services = await sync.services_on(router, engine)
    if services.pop(listener, None):
        await client.send(router, engine, "ia", "removeYAWLService", serviceURI=listener)
    reply = await client.ask(router, engine, "ib", "getSpecificationPrototypesList")
    keys = [key_of(one) for one in tree_of(reply)]
    if any(map(ids.ANNOUNCEMENT_PATH.search, services)) or any(
        ids.COPY.fullmatch(k) for k, _ in keys
    ):
        raise Refusal(
            Cause.CONFLICT,
            "It is attached under another URL, or was detached without a drain. In the latter case,"
            ' remove its services at "/attached/" and its specifications named "marina-…".',
        )
    # Routers must know these before the tenant has them, or they would be greeted as new.
    engine = await sync.change_engine(router, engine, direct_services=sorted(services.values()))
    engine = await sync.sync_services(
        router, engine, silence=False
    )  # fails if Marina is out of reach
    report = await _copy(router, engine, bool(services))
    owner = await router.tenant(engine.owner)
    records = (owner.by_key.get((key, normal_version(version))) for key, version in keys)
    engine = await sync.change_engine(
        router, engine, own_specifications=[one.id for one in records if one]
    )
    unknown = await sync.sync_cases(router, engine)
    report.notes += [f"Not carried: case {one}: its specification was not." for one in unknown]
    report.notes += await _renumbered(router, engine)
    await sync.change_engine(
        router,
        engine,
        state=State.SERVING,
        report=router.vault.seal(msgspec.json.encode(report).decode()),
    )


async def _renumbered(router: Router, engine: AttachedEngine) -> list[str]:
    return [
        f"Case {case.local_id} is case {case.number} in Marina, where it could not keep its id."
        for case in (await router.read(cases_at, engine.id, OPEN)).values()
        if case.local_id != str(case.number)
    ]


async def _copy(router: Router, engine: AttachedEngine, has_services: bool) -> AttachReport:
    async def on_engine(interface: str, action: str, fields: dict[str, str]) -> str:
        try:
            reply = await client.ask(router, engine, interface, action, **fields)
        except OutcomeUnknown as unknown:
            if interface != "logGateway":
                raise
            raise EngineFailure(unknown.message) from None
        if action != "getYAWLServices":
            return reply
        services = await client.parsed(reply)
        return "".join(
            serialize(one)
            for one in services
            if not ids.ANNOUNCEMENT_PATH.search(one.get("id", ""))
        )

    async def on_tenant(interface: str, action: str, fields: dict[str, str]) -> str:
        tenant = await router.tenant(engine.owner)
        call = Call(tenant, Form(fields, action=action), f"engine {engine.id}", _IMPORTER)
        try:
            reply = await ACTIONS[interface][action].perform(call)
        except Refusal as refusal:
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            reply = failure(refusal.message)
        return content_of(interface, f"<response>{reply}</response>")

    source, target = _FromThread(on_engine), _FromThread(on_tenant)

    def run() -> AttachReport:
        move = YawlImport(source, target, False, engine.moved_urls, holds=False)
        for step in list(move.steps_before_cases()):
            move.run_step(step)
        move.continue_numbering(None, NUMBERS_LEFT_TO_ENGINE if has_services else 0)
        notes = [f"Not carried: {line}" for line in move.report.left] + move.report.notes
        return AttachReport(notes, move.report.new_passwords)

    return await asyncio.to_thread(run)


async def remove_listener(router: Router, engine: AttachedEngine) -> None:
    with contextlib.suppress(Refusal, EngineFailure):
        url = ids.announcement_url(router, engine, "listener")
        await client.send(router, engine, "ia", "removeYAWLService", serviceURI=url)
