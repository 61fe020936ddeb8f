"""The tab on which an administrator opens a model's launch form to the public."""

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.schemas.specifications import PUBLIC_MEGABYTES, PUBLIC_PER_HOUR
from marina.web.pages import text_of
from marina_router.portal.models import Model, model_page
from marina_router.services import public_forms

routes = APIRouter(prefix="/models/{model:int}/public")


@routes.get("")
async def show(model: Model) -> Response:
    tenant = model.context.tenant
    forms = await public_forms.open_forms(tenant)
    form = next((one for one in forms if one.model == model.record.key), None)
    return model_page(
        model,
        "model_public.html",
        url=form and public_forms.url_of(tenant, form),
        per_hour=form.per_hour if form else PUBLIC_PER_HOUR,
        megabytes=form.megabytes if form else PUBLIC_MEGABYTES,
    )


@routes.post("")
async def open_form(model: Model) -> Response:
    tenant, posted = model.context.tenant, await model.context.posted()

    async def save() -> None:
        try:
            limits = [int(text_of(posted, name)) for name in ("per_hour", "megabytes")]
        except ValueError:
            raise Refusal(Cause.INVALID, "Both limits must be whole numbers.") from None
        form = await public_forms.checked_form(tenant, model.record, *limits)
        await tenant.change(public_forms.put_form, form)

    return await model.context.attempt(save(), f"{model.path}/public", "The form is open.")


@routes.post("/close")
async def close_form(model: Model) -> Response:
    closing = model.context.tenant.change(public_forms.close_form, model.record)
    return await model.context.attempt(closing, f"{model.path}/public", "The form is closed.")
