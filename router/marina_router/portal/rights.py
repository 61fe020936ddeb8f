"""The page on which a role gets and loses its rights."""

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.web.pages import text_of
from marina_router.portal.models import model_options
from marina_router.portal.request_context import Administrator, title_of
from marina_router.services import rights
from marina_router.services.records import Kind
from marina_router.services.resourcing.imports import PLURALS
from marina_router.services.rights import ALL_MODELS, Grant, Right
from marina_router.services.specifications import all_uploads

routes = APIRouter(prefix="/people/rights")

_LABELS = {Right.LOOK_UP: "Look up cases", Right.LEAD: "Lead the team"}


@routes.get("")
async def overview(context: Administrator) -> Response:
    roles = context.organisation.of_kind(Kind.ROLE)
    titles = {one.key: title_of(one) for one in await all_uploads(context.tenant)}
    return context.page(
        "rights.html",
        kinds=PLURALS,
        granted=[(role, grant) for role in roles for grant in role.rights],
        roles=[(role.id, role.name) for role in roles],
        labels=_LABELS,
        titles=titles | {ALL_MODELS: "All models"},
        models=[*model_options(context)[1:], (ALL_MODELS, "All models")],
    )


@routes.post("")
async def change(context: Administrator) -> Response:
    form = await context.posted()
    if (right := text_of(form, "right")) not in _LABELS:
        raise Refusal(Cause.INVALID, "Choose a right.")
    grant, taken = Grant(Right(right), text_of(form, "model")), bool(text_of(form, "take"))
    action = (rights.revoke if taken else rights.grant)(
        context.tenant, text_of(form, "role"), grant
    )
    done = "The right is taken away." if taken else "The right is given."
    return await context.attempt(action, "/people/rights", done)
