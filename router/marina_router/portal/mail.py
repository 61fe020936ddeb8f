"""The pages about mail: a person's choices, a forgotten password, and what was kept or failed."""

from fastapi import APIRouter, Request, Response

from marina.core.refusals import Cause, Refusal
from marina.web.pages import download, posted, text_of
from marina_router.portal.request_context import SITE, Administrator, Staff, tenant_of
from marina_router.services import password_resets
from marina_router.services.mail import sending, staff
from marina_router.services.portal_logins import check_passwords_on

routes = APIRouter()


@routes.get("/account/mail")
async def choices(context: Staff) -> Response:
    chosen = await staff.choices_of(context.tenant, context.person)
    can_send = sending.can_send(context.tenant.router)
    return context.page("account_mail.html", chosen=chosen, can_send=can_send)


@routes.post("/account/mail")
async def choose(context: Staff) -> Response:
    form = await context.posted()
    saving = staff.choose(context.tenant, context.person, "new" in form, "overdue" in form)
    return await context.attempt(saving, "/account/mail", "Your choices are saved.")


@routes.get("/settings/mail")
async def overview(context: Administrator) -> Response:
    tenant = context.tenant
    return context.page(
        "mail.html",
        can_send=sending.can_send(tenant.router),
        has_server=bool(tenant.router.settings.mail_server),
        failures=await staff.failures_of(tenant),
        kept=await sending.list_kept(tenant),
    )


@routes.get("/settings/mail/{mail_id}")
async def kept(context: Administrator, mail_id: str) -> Response:
    return context.page("mail_kept.html", mail=await sending.find_kept(context.tenant, mail_id))


@routes.get("/settings/mail/{mail_id}/{position:int}")
async def kept_file(context: Administrator, mail_id: str, position: int) -> Response:
    files = (await sending.find_kept(context.tenant, mail_id)).files
    if position >= len(files):
        raise Refusal(Cause.NOT_FOUND, "There is no such file.")
    return download(*files[position])


@routes.get("/reset")
async def forgotten(request: Request) -> Response:
    check_passwords_on(tenant := await tenant_of(request))
    return SITE.page(request, "reset_ask.html", can_send=sending.can_send(tenant.router))


@routes.post("/reset")
async def ask_for_reset(request: Request) -> Response:
    name = text_of(await posted(request), "login")
    await password_resets.ask_for_reset(await tenant_of(request), name)
    notice = (
        "If that account has a mail address, a link is on its way."
        " If none comes in five minutes, ask an administrator."
    )
    return SITE.redirect(request, "/login", notice)


@routes.api_route("/reset/{token}", methods=["GET", "POST"])
async def reset(request: Request, token: str) -> Response:
    tenant, refusal = await tenant_of(request), None
    try:
        person = await password_resets.owner_of(tenant, token)
    except Refusal as stale:
        return SITE.redirect(request, "/reset", error=stale.message)
    if request.method == "POST":
        form = await posted(request)
        try:
            if not (new := text_of(form, "new")) or new != text_of(form, "again"):
                raise Refusal(Cause.INVALID, "Type the same new password twice.")
            await password_resets.reset_password(tenant, token, new)
            return SITE.redirect(request, "/login", "Your password is changed. Log in with it.")
        except Refusal as refused:
            refusal = refused
    return SITE.page(request, "reset.html", 422 if refusal else 200, person=person, refusal=refusal)
