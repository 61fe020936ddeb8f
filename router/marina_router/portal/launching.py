"""Launching a case from a form."""

import secrets
from functools import partial

from fastapi import APIRouter, Response

from marina.core.commands import Launch
from marina.core.refusals import Cause, Refusal
from marina.web.pages import download, text_of
from marina.web.pages.idempotency import fingerprint
from marina_router.portal.models import loaded_record, newest_versions
from marina_router.portal.request_context import Launcher
from marina_router.services.attachments import fetch, give_to_case
from marina_router.services.launches import Launched, launch_once
from marina_router.services.offering import until_distributed

routes = APIRouter(prefix="/launch")


@routes.get("")
async def choose(context: Launcher) -> Response:
    return context.page("launchable.html", records=newest_versions(context))


@routes.get("/files/{file_id}")
async def attachment(context: Launcher, file_id: str) -> Response:
    file = await fetch(context.tenant, context.person, file_id)
    return download(file.name, file.content)


@routes.api_route("/{model:int}", methods=["GET", "POST"])
async def launch(context: Launcher, model: int, key: str = "") -> Response:
    """Show the launch form, or launch a case with it.

    `key` names one launch. It is in the address, so that the browser's Back keeps it.
    """
    tenant, record = context.tenant, loaded_record(context, model)
    if not key and context.request.method == "GET":
        return context.redirect(f"/launch/{model}?key={_new_key()}")
    spec, submission = await tenant.model(model), await context.submission(0)
    posted = await context.posted()
    key = text_of(posted, "_key") or key or text_of(posted, "csrf_token")
    reference = text_of(posted, "reference").strip()
    form = await context.form(spec, spec.root, {}, spec.root.inputs, None, submission)
    if submission and submission.action == "submit" and form.is_valid:
        command = Launch(form.document, reference)
        once = (f"launch {context.person.id} {model} {key}", fingerprint(posted))
        give_files = partial(give_to_case, tenant, context.person, form.attachments)
        try:
            launched = await launch_once(tenant, model, context.actor, command, *once, give_files)
        except Refusal as refusal:
            form.show_error(refusal)
        else:
            number = launched.number
            if not (launched.earlier and launched.differs):
                await until_distributed(tenant, spec, number)
                path = f"/cases/{number}" if context.person.administrator else "/work"
                return context.redirect(path, _notice(launched) + form.numbers_read)
            key = _new_key()
            form.refusal = Refusal(
                Cause.CONFLICT,
                f"This form has already launched case {number}, with other values. "
                "Send it again only if you want a second case with these.",
            )
    status = 200 if form.is_valid else 422
    return context.page(
        "launch.html", status=status, record=record, form=form, reference=reference, key=key
    )


def _new_key() -> str:
    return secrets.token_urlsafe(9)


def _notice(launched: Launched) -> str:
    notice = f"Case {launched.number} is launched."
    if launched.earlier:
        return f"{notice} This form had done that already, so there is no second case."
    return notice + " Check its data: your earlier attempt may have come first." * launched.differs
