"""Logging in, with the admin token or through the provider. A new token ends every session."""

import logging
import secrets
from collections.abc import AsyncIterator

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.core.sso import SESSION_MS, Claims, SsoSettings
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.operator_logins import begin_session, end_session, session_name
from marina.store.secrets import token_digest
from marina.store.sso import read_dashboard_sso
from marina.web.pages import LoginNeeded, posted, text_of
from marina.web.sso.login import CALLBACK, START, SsoLogin, ask_again
from marina.web.statuses import STATUSES
from marina_management.context import ManagementContext
from marina_management.dashboard.site import form_store, site
from marina_management.parameters import Management, actor_of, caller_of
from marina_management.services.sso import provider_of

_NAME_LENGTH = 200

log = logging.getLogger(__name__)
routes = APIRouter()


def _digest(management: ManagementContext, session: str) -> str:
    return token_digest(f"{session} {management.settings.admin_token}")


async def _ways_in(request: Request, management: ManagementContext) -> SsoSettings:
    """Reads the settings of single sign-on, which the login page shows too."""
    settings = request.state.sso = (await management.database.read(read_dashboard_sso)).settings
    return settings


async def require_login(request: Request, management: Management) -> AsyncIterator[None]:
    digest = _digest(management, site.session(request))
    name = await management.database.read(session_name, digest) if site.session(request) else None
    if name is None:
        await _ways_in(request, management)
        raise LoginNeeded
    request.state.logged_in, request.state.operator = True, name
    async with site.handling(request):
        yield


async def _begin(
    request: Request, management: ManagementContext, checked: SsoSettings, **details: str
) -> str:
    """Starts a session, unless the settings have changed since they were checked."""
    session, name = secrets.token_urlsafe(32), getattr(request.state, "operator", "")
    entry = AuditEntry(await actor_of(request), "dashboard.login", "dashboard", details)

    def begin(connection: Connection) -> None:
        if read_dashboard_sso(connection, lock=True).settings != checked:
            raise Refusal(Cause.CONFLICT, "The ways to log in have just changed. Try again.")
        begin_session(connection, _digest(management, session), name, SESSION_MS)
        record_audit_entry(connection, entry)

    await management.database.write(begin)
    return session


@routes.get("/login")
async def login_form(request: Request, management: Management) -> Response:
    await _ways_in(request, management)
    return site.page(request, "login.html")


@routes.post("/login")
async def log_in(request: Request, management: Management) -> Response:
    settings = await _ways_in(request, management)
    try:
        if not settings.passwords:
            raise Refusal(Cause.FORBIDDEN, "Log in with single sign-on.")
        token = text_of(await posted(request), "token").strip()
        await management.check_token(token, caller_of(request))
        session = await _begin(request, management, settings)
    except Refusal as refusal:
        return site.page(request, "login.html", STATUSES[refusal.cause], error=refusal.message)
    response = await site.after_login(request, "/")
    site.set_session(request, response, session)
    return response


async def _sso_login(request: Request, management: ManagementContext) -> SsoLogin:
    stored = await management.database.read(read_dashboard_sso)
    provider, uri = provider_of(management, stored.settings), stored.url + CALLBACK
    return SsoLogin(site, request, provider, uri, management.vault, form_store(request))


@routes.get(START)
async def start(request: Request, management: Management) -> Response:
    return await (await _sso_login(request, management)).start()


@routes.get(CALLBACK)
async def callback(request: Request, management: Management) -> Response:
    login = await _sso_login(request, management)
    settings = login.provider.settings

    async def log_in(claims: Claims) -> str:
        request.state.operator = settings.login_in(claims)[:_NAME_LENGTH]
        settings.check_access(claims)
        return await _begin(request, management, settings, subject=claims["sub"])

    async def refused(claims: Claims, refusal: Refusal) -> None:
        if not claims:  # any stranger can cause these, and the audit log keeps all for ever
            return log.warning("A login to the dashboard failed: %s", refusal.message)
        details = {"subject": claims["sub"], "reason": refusal.message}
        entry = AuditEntry(await actor_of(request), "dashboard.refuse", "dashboard", details)
        await management.database.write(record_audit_entry, entry)

    return await login.finish(log_in, refused, "/")


@routes.post("/logout")
async def log_out(request: Request, management: Management) -> Response:
    await management.database.write(end_session, _digest(management, site.session(request)))
    response = site.redirect(request, "/login", "You have logged out.")
    site.set_session(request, response, "")
    ask_again(site, request, response)
    return response
