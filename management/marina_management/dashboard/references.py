"""The page of reference models, where they are published and withdrawn."""

from fastapi import APIRouter, Request, Response
from starlette.datastructures import UploadFile

from marina.core.refusals import Cause, Refusal
from marina.schemas.management.references import OfReference
from marina.web.pages import posted, text_of
from marina.web.statuses import STATUSES
from marina.web.validation import convert
from marina_management.dashboard.site import site
from marina_management.parameters import Actor, Management
from marina_management.services import references

routes = APIRouter(prefix="/references")


@routes.get("")
async def list_references(request: Request, management: Management) -> Response:
    return site.page(
        request, "references.html", models=await references.list_references(management)
    )


@routes.post("")
async def publish(request: Request, management: Management, actor: Actor) -> Response:
    form = await posted(request)
    name, status = text_of(form, "name").strip(), 201
    try:
        convert({"name": name}, OfReference, True)
        if not isinstance(file := form.get("file"), UploadFile):
            raise Refusal(Cause.INVALID, "Choose a model.")
        outcome: dict[str, object] = {
            "published": await references.publish(management, actor, name, await file.read())
        }
    except Refusal as refusal:  # shown here, because a redirect cannot carry a model's faults
        outcome, status = {"refusal": refusal, "name": name}, STATUSES[refusal.cause]
    models = await references.list_references(management)
    return site.page(request, "references.html", status, models=models, **outcome)


@routes.post("/{name}/withdraw")
async def withdraw(request: Request, management: Management, actor: Actor, name: str) -> Response:
    action = references.withdraw(management, actor, name)
    return await site.attempt(request, action, "/references", f"{name} is withdrawn.")
