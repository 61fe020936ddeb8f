"""Logging in and out, and a person's own account."""

from fastapi import APIRouter, Request, Response

from router.operations.people import organisation_of, put_people
from router.operations.portal_logins import identify, log_in, log_out
from router.pages import posted, text_of
from router.portal.visits import SITE, Staff, tenant_of
from router.resourcing.edits import PersonEntry
from router.resourcing.organisation import FIRST_ADMINISTRATOR
from store.people import Kind
from workflow.refusals import Cause, Refusal

routes = APIRouter()


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


@routes.get("/login")
async def login_form(request: Request) -> Response:
    await tenant_of(request)
    return SITE.page(request, "login.html")


@routes.post("/login")
async def login(request: Request) -> Response:
    router, tenant, form = request.app.state.router, await tenant_of(request), await posted(request)
    name = text_of(form, "login")
    person = await identify(router, tenant, name, text_of(form, "password"), _address(request))
    if person is None:
        return SITE.page(request, "login.html", 401, login=name)
    response = await SITE.after_login(request, "/work")
    SITE.set_session(request, response, await log_in(router, tenant, person))
    return response


@routes.post("/logout")
async def logout(request: Request) -> Response:
    if token := SITE.session(request):
        await log_out(request.app.state.router, await tenant_of(request), token)
    response = SITE.redirect(request, "/login", "You have logged out.")
    SITE.set_session(request, response, "")
    return response


@routes.get("/account")
async def account(visit: Staff) -> Response:
    return _account_page(visit)


def _account_page(visit: Staff, refusal: Refusal | None = None) -> Response:
    built_in = visit.person is FIRST_ADMINISTRATOR
    return visit.page("account.html", refusal, kinds=Kind, built_in=built_in)


@routes.post("/account")
async def change_password(visit: Staff) -> Response:
    router, tenant, person, form = visit.router, visit.tenant, visit.person, await visit.posted()
    old, new, again = (text_of(form, name) for name in ("old", "new", "again"))
    try:
        if not await identify(router, tenant, person.login, old, _address(visit.request)):
            raise Refusal(Cause.INVALID, "The current password is wrong.")
        if not new or new != again:
            raise Refusal(Cause.INVALID, "Type the same new password twice.")
        await put_people(router, tenant, [PersonEntry(login=person.login, password=new)], [])
    except Refusal as refusal:
        return _account_page(visit, refusal)
    tenant = await tenant_of(visit.request)
    person = (await organisation_of(router, tenant)).people[person.id]
    response = visit.redirect("/account", "Your password is changed, and other logins have ended.")
    SITE.set_session(visit.request, response, await log_in(router, tenant, person))
    return response
