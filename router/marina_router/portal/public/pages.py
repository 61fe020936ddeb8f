"""The open forms, and their receipts."""

import secrets
from collections.abc import AsyncIterator
from contextlib import nullcontext
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from marina.core.refusals import Cause, Refusal
from marina.web.forms import submission_of
from marina.web.pages import Site, posted, text_of
from marina.web.pages.idempotency import fingerprint
from marina.web.statuses import STATUSES
from marina_router.portal.public.limits import check_rate
from marina_router.portal.request_context import COLOUR, tenant_of, title_of
from marina_router.routing.router import Tenant
from marina_router.services.drafts import form_store
from marina_router.services.public_forms import Application, open_forms
from marina_router.services.receipts import public_status
from marina_router.services.specifications import loaded
from marina_router.services.templates import brand_of


def _frame(request: Request) -> dict[str, Any]:
    tenant = getattr(request.state, "tenant", None)
    if not (
        tenant := tenant or request.app.state.router.tenants.cached(request.path_params["tenant"])
    ):
        return {}
    settings = tenant.record.settings
    colour = {"colour": settings.colour} if COLOUR.fullmatch(settings.colour) else {}
    local = {"calendar": settings.calendar, "language": settings.language}
    return {"brand": brand_of(tenant), **local, **colour}


SITE = Site(
    "marina_public",
    "marina_router.portal.public",
    "marina.web.forms",
    frame=_frame,
    store=lambda request: form_store(request.state.tenant),
)
SITE.templates.filters["named"] = title_of
routes = APIRouter()


async def _visited(request: Request) -> AsyncIterator[Tenant]:
    check_rate(request)
    tenant = await tenant_of(request)
    # The kit only brings typed text back. It would store a repeat's reply, with the secret link.
    sends_form = request.method == "POST" and "_unsent" not in await posted(request)
    async with nullcontext() if sends_form else SITE.handling(request):
        yield tenant


Visited = Annotated[Tenant, Depends(_visited)]


@routes.get("/")
async def forms(request: Request, tenant: Visited) -> Response:
    listed = [(one.name, loaded(tenant, one.model)) for one in await open_forms(tenant)]
    return SITE.page(request, "open_forms.html", listed=listed)


@routes.api_route("/forms/{name}", methods=["GET", "POST"])
async def apply(request: Request, tenant: Visited, name: str, key: str = "") -> Response:
    """Shows the form, or launches its case. `key` is in the address, so that Back keeps it."""
    sent, address = await posted(request), request.client.host if request.client else ""
    browser = text_of(sent, "csrf_token").partition(".")[0]  # the kit has checked that part
    application = await Application.begin(tenant, name, browser, address)
    if not key and request.method == "GET":
        return SITE.redirect(request, f"/forms/{name}?key={secrets.token_urlsafe(9)}")
    key = text_of(sent, "_key") or key
    token, content = await application.receipt_token(key), fingerprint(sent)
    receipt = await application.earlier(token) if request.method == "POST" else None
    if receipt and receipt.fingerprint == content:
        return SITE.redirect(request, f"/receipts/{token}", "We already had this form.")
    submission = await submission_of(request, application.keep_file)
    form, earlier = await application.form(submission), ""
    if submission and submission.action == "submit" and form.is_valid:
        try:
            receipt = receipt or await application.launch(form, token, content)
        except Refusal as refusal:
            form.refusal = refusal
        else:
            if receipt.fingerprint == content:
                notice = f"Thank you. We have your form.{form.numbers_read}"
                return SITE.redirect(request, f"/receipts/{token}", notice)
            key, earlier = secrets.token_urlsafe(9), token
            form.refusal = Refusal(
                Cause.CONFLICT,
                "You have already sent this form, with other answers. Send it again only if you"
                " want a second case.",
            )
    status = STATUSES[form.refusal.cause] if form.refusal else 200 if form.is_valid else 422
    return SITE.page(
        request,
        "apply.html",
        status,
        form=form,
        key=key,
        earlier=earlier,
        record=application.record,
    )


@routes.get("/receipts/{token}")
async def receipt(request: Request, tenant: Visited, token: str) -> Response:
    link = f"{tenant.router.settings.public_url}/public/{tenant.name}/receipts/{token}"
    response = SITE.page(
        request, "receipt.html", case=await public_status(tenant, token), link=link
    )
    response.headers["x-robots-tag"] = "noindex"
    return response
