"""Logging in with the admin token. A new token ends every session."""

import secrets
from collections.abc import AsyncIterator

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from marina.core.refusals import Refusal
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.operator_logins import begin_session, end_session, has_session
from marina.store.secrets import token_digest
from marina.web.pages import LoginNeeded, posted, text_of
from marina.web.statuses import STATUSES
from marina_management.context import ManagementContext
from marina_management.dashboard.site import site
from marina_management.parameters import Actor, Management, caller_of

_SESSION_MS = 12 * 3_600_000

routes = APIRouter()


def _digest(management: ManagementContext, session: str) -> str:
    return token_digest(f"{session} {management.settings.admin_token}")


async def require_login(request: Request, management: Management) -> AsyncIterator[None]:
    session = site.session(request)
    if not session or not await management.database.read(has_session, _digest(management, session)):
        raise LoginNeeded
    request.state.logged_in = True
    async with site.handling(request):
        yield


@routes.get("/login")
async def login_form(request: Request) -> Response:
    return site.page(request, "login.html")


@routes.post("/login")
async def log_in(request: Request, management: Management, actor: Actor) -> Response:
    try:
        token = text_of(await posted(request), "token").strip()
        await management.check_token(token, caller_of(request))
    except Refusal as refusal:
        return site.page(request, "login.html", STATUSES[refusal.cause], error=refusal.message)
    session = secrets.token_urlsafe(32)

    def begin(connection: Connection) -> None:
        begin_session(connection, _digest(management, session), _SESSION_MS)
        record_audit_entry(connection, AuditEntry(actor, "dashboard.login", "dashboard"))

    await management.database.write(begin)
    response = await site.after_login(request, "/")
    site.set_session(request, response, session)
    return response


@routes.post("/logout")
async def log_out(request: Request, management: Management) -> Response:
    await management.database.write(end_session, _digest(management, site.session(request)))
    response = site.redirect(request, "/login", "You have logged out.")
    site.set_session(request, response, "")
    return response
