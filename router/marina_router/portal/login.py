"""Logging in and out, and a person's own account."""

from fastapi import APIRouter, Request, Response

from marina.core.refusals import Cause, Refusal
from marina.web.pages import posted, text_of
from marina.web.sso.login import ask_again
from marina_router.portal.request_context import SITE, Staff, tenant_of
from marina_router.services.people import organisation_of, put_people
from marina_router.services.portal_logins import identify, log_in, log_out
from marina_router.services.records import Kind
from marina_router.services.resourcing.edits import PersonEntry
from marina_router.services.resourcing.organisation import FIRST_ADMINISTRATOR

routes = APIRouter()


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


@routes.get("/login")
async def login_form(request: Request) -> Response:
    await tenant_of(request)
    return SITE.page(request, "login.html")


@routes.post("/login")
async def login(request: Request) -> Response:
    tenant, form = await tenant_of(request), await posted(request)
    name = text_of(form, "login")
    person = await identify(tenant, name, text_of(form, "password"), _address(request))
    if person is None:
        return SITE.page(request, "login.html", 401, login=name)
    response = await SITE.after_login(request, "/work")
    SITE.set_session(request, response, await log_in(tenant, person))
    return response


@routes.post("/logout")
async def logout(request: Request) -> Response:
    if token := SITE.session(request):
        await log_out(await tenant_of(request), token)
    response = SITE.redirect(request, "/login", "You have logged out.")
    SITE.set_session(request, response, "")
    ask_again(SITE, request, response)
    return response


@routes.get("/account")
async def account(context: Staff) -> Response:
    return _account_page(context)


def _account_page(context: Staff, refusal: Refusal | None = None) -> Response:
    built_in = context.person is FIRST_ADMINISTRATOR
    return context.page("account.html", refusal, kinds=Kind, built_in=built_in)


@routes.post("/account")
async def change_password(context: Staff) -> Response:
    tenant, person, form = context.tenant, context.person, await context.posted()
    old, new, again = (text_of(form, name) for name in ("old", "new", "again"))
    try:
        if not await identify(tenant, person.login, old, _address(context.request)):
            raise Refusal(Cause.INVALID, "The current password is wrong.")
        if not new or new != again:
            raise Refusal(Cause.INVALID, "Type the same new password twice.")
        await put_people(tenant, [PersonEntry(login=person.login, password=new)], [])
    except Refusal as refusal:
        return _account_page(context, refusal)
    tenant = await tenant_of(context.request)
    person = (await organisation_of(tenant)).people[person.id]
    response = context.redirect(
        "/account", "Your password is changed, and other logins have ended."
    )
    SITE.set_session(context.request, response, await log_in(tenant, person))
    return response
