"""The tenant port: three faces on one router."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from marina.runtime import tracing
from marina.store.audit import current_caller
from marina.store.database import DISK_FULL
from marina.store.destinations import WORKLIST, Kind
from marina.store.fleet import State
from marina.web.telemetry import NO_TELEMETRY
from marina_router import front_page, portal, rest, yawl
from marina_router.attached import actions as attached_actions
from marina_router.attached.announcements import receive_announcement
from marina_router.attached.commands import AttachedCommands
from marina_router.attached.upkeep import keep_up
from marina_router.delivery import announcements, webhooks
from marina_router.delivery.dispatcher import Dispatcher, event_senders
from marina_router.delivery.startup_announcements import watch_services
from marina_router.portal import public
from marina_router.request_spans import serve_traced
from marina_router.routing.memory import Holds, Stalled, in_slices
from marina_router.routing.router import Router
from marina_router.services import codelets, messages, offering
from marina_router.services.bulk.runner import run_jobs
from marina_router.services.mail.work_notices import mail_work_forever
from marina_router.settings import RouterSettings

_YAWL_PREFIX = "/yawl-"


class TenantPort(FastAPI):
    def __init__(self, settings: RouterSettings) -> None:
        super().__init__(lifespan=_running, docs_url=None, redoc_url=None, telemetry=NO_TELEMETRY)
        senders = {
            Kind.SERVICE: announcements.announce_to_service,
            Kind.LISTENER: announcements.announce_to_listener,
            Kind.WEBHOOK: webhooks.deliver,
            WORKLIST: offering.handle_event,
            **codelets.EVENT_SENDERS,
        }
        self.marina = self.state.router = Router(settings)
        event_senders(self.marina).update(senders)
        self._yawl = yawl.Interfaces(self.marina, attached_actions.perform)
        self.marina.attached = AttachedCommands()
        self.add_route(
            "/attached/{rest:path}", receive_announcement, ["GET", "POST"], include_in_schema=False
        )
        self.add_api_route("/healthz", self._health, include_in_schema=False)
        rest.install(self)
        portal.install(self)
        public.install(self)
        front_page.install(self)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await super().__call__(scope, receive, send)
        elif tracing.tracer:
            await serve_traced(self._serve, scope, receive, send)
        else:
            await self._serve(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        holds, no_caller = Holds(), current_caller.set(None)
        try:
            # Ahead of FastAPI's middleware and routing, which cost as much as the call itself.
            if scope["path"].startswith(_YAWL_PREFIX):
                await self._yawl(scope, receive, send)
            else:
                await super().__call__(scope, receive, in_slices(send))
        except* Stalled:
            pass  # the server closes a connection whose reply is unfinished
        finally:
            holds.close()
            current_caller.reset(no_caller)

    async def _health(self) -> PlainTextResponse:
        router = self.marina
        if not router.heartbeat.is_current() and not router.heartbeat.reads_only:
            return PlainTextResponse("waiting for the database", 503)
        if router.heartbeat.state is not State.SERVING or router.stopping.is_set():
            return PlainTextResponse("not taking new callers", 503)
        if not router.engines.any_linked():
            return PlainTextResponse("waiting for an engine", 503)
        if router.heartbeat.reads_only or any(e.disk_full for e in router.engines.records.values()):
            return PlainTextResponse(DISK_FULL)  # a 503 would take the reads away too
        return PlainTextResponse("ok")


@asynccontextmanager
async def _running(app: TenantPort) -> AsyncIterator[None]:
    async with app.marina.running(), Dispatcher(app.marina).running():
        app.marina.background.start(watch_services(app.marina))
        app.marina.background.start(messages.resume_messages(app.marina))
        app.marina.background.start(keep_up(app.marina))
        app.marina.background.start(run_jobs(app.marina))
        app.marina.background.start(mail_work_forever(app.marina))
        yield
