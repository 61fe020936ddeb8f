"""The portal on a phone: what installs it, the page that needs no network, and what that asks for.

Only that page's scripts call the routes below `/phone/`. They get JSON.
"""

from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import UploadFile

from marina.core.refusals import Refusal
from marina.web.languages import translated
from marina.web.pages.requests import base_of, posted, text_of
from marina.web.statuses import STATUSES
from marina_router.portal.checkouts import receipt
from marina_router.portal.request_context import SITE, Administrator, Staff, tenant_of
from marina_router.services import audit
from marina_router.services.offline import phones
from marina_router.services.offline.checkouts import find_checkout
from marina_router.services.offline.returns import ReturnRefused
from marina_router.services.portal_logins import logged_in

routes = APIRouter()

_WORKER = (files("marina_router.portal") / "static" / "service_worker.js").read_bytes()


@routes.get("/manifest.json")
async def manifest(request: Request) -> Response:
    await tenant_of(request)
    frame, home = SITE.frame(request), f"{base_of(request)}/"
    described = {
        "id": home,
        "name": frame["brand"],
        "lang": frame["language"],
        "start_url": home,
        "scope": home,
        "display": "standalone",
        "theme_color": frame["colour"],
        "background_color": "#f4f6f9",
        "icons": [{"src": f"{home}static/icon.svg", "sizes": "any", "type": "image/svg+xml"}],
    }
    return JSONResponse(described, media_type="application/manifest+json")


@routes.get("/service-worker.js")
async def service_worker() -> Response:
    """A worker controls only the addresses below its own, so it cannot stand in `/static`."""
    return Response(_WORKER, media_type="text/javascript")


@routes.get("/phone")
async def page(request: Request) -> Response:
    """It is the same for everybody, because the browser keeps it."""
    await tenant_of(request)
    return SITE.page(request, "phone.html")


@routes.get("/phone/session")
async def session(request: Request) -> Response:
    tenant = await tenant_of(request)
    person = await logged_in(tenant, SITE.session(request))
    key = person and await phones.key_of(tenant, person)
    login = person and {
        "id": person.id,
        "name": str(person),
        "key": key,
        "administrator": person.administrator,
    }
    return SITE.json(request, login=login)


@routes.get("/phone/keys/{person_id}")
async def key_of_removed(context: Administrator, person_id: str) -> Response:
    return JSONResponse({"key": await phones.key_of_removed(context.tenant, person_id)})


@routes.get("/phone/checkouts/{checkout_id}")
async def plan(context: Staff, checkout_id: str) -> Response:
    tenant, person = context.tenant, context.person
    try:
        checkout = await find_checkout(tenant, person, checkout_id)
        made = await phones.plan_of(tenant, person, checkout)
    except Refusal as refusal:
        return _refused(refusal)
    headers = {"return-token": await phones.return_token(tenant, person, checkout)}
    await audit.export(tenant, f"/phone/checkouts/{checkout_id}", checkout.number)
    return Response(made, headers=headers, media_type="application/json")


@routes.post("/phone/checkouts/{checkout_id}/return")
async def give_back(request: Request, checkout_id: str) -> Response:
    """Needs a login, or else the token that came with the plan."""
    tenant, form = await tenant_of(request), await posted(request)
    try:
        person = await logged_in(tenant, SITE.session(request))
        person = person or await phones.holder_of(tenant, checkout_id, text_of(form, "token"))
        request.state.caller.name = person.login
        await tenant.admit()
        checkout, work = await find_checkout(tenant, person, checkout_id), form.get("file")
        content = await work.read() if isinstance(work, UploadFile) else b""
        returned = await phones.return_work(tenant, person, checkout, content)
    except Refusal as refusal:
        return _refused(refusal)
    return JSONResponse({"message": translated(receipt(returned))})


def _refused(refusal: Refusal) -> Response:
    """`step` is the form that is at fault, from 1. `kept` says that the server has a copy."""
    fault = next((one for one in refusal.faults if one.field.startswith("work/steps[")), None)
    answer = {
        "message": translated((fault or refusal).message),
        "step": int(fault.field[len("work/steps[") : -1]) if fault else 0,
        "kept": isinstance(refusal, ReturnRefused),
    }
    return JSONResponse(answer, STATUSES[refusal.cause])
