"""Logging in with the admin token. A new token ends every session."""

import secrets
from collections.abc import AsyncIterator

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from management.dashboard.site import site
from management.office import Office
from management.parameters import Actor, TheOffice, caller_of
from router.pages import LoginNeeded, posted, text_of
from router.statuses import STATUSES
from store.audit import Deed, record_deed
from store.operators import begin_session, end_session, has_session
from store.secrets import token_digest
from workflow.refusals import Refusal

_SESSION_MS = 12 * 3_600_000

routes = APIRouter()


def _digest(office: Office, session: str) -> str:
    return token_digest(f"{session} {office.settings.admin_token}")


async def require_login(request: Request, office: TheOffice) -> AsyncIterator[None]:
    session = site.session(request)
    if not session or not await office.database.read(has_session, _digest(office, session)):
        raise LoginNeeded
    request.state.logged_in = True
    async with site.handling(request):
        yield


@routes.get("/login")
async def login_form(request: Request) -> Response:
    return site.page(request, "login.html")


@routes.post("/login")
async def log_in(request: Request, office: TheOffice, actor: Actor) -> Response:
    try:
        token = text_of(await posted(request), "token").strip()
        await office.check_token(token, caller_of(request))
    except Refusal as refusal:
        return site.page(request, "login.html", STATUSES[refusal.cause], error=refusal.message)
    session = secrets.token_urlsafe(32)

    def begin(connection: Connection) -> None:
        begin_session(connection, _digest(office, session), _SESSION_MS)
        record_deed(connection, Deed(actor, "dashboard.login", "dashboard"))

    await office.database.write(begin)
    response = await site.after_login(request, "/")
    site.set_session(request, response, session)
    return response


@routes.post("/logout")
async def log_out(request: Request, office: TheOffice) -> Response:
    await office.database.write(end_session, _digest(office, site.session(request)))
    response = site.redirect(request, "/login", "You have logged out.")
    site.set_session(request, response, "")
    return response
