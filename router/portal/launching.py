"""Launching a case from a form."""

import secrets

from fastapi import APIRouter, Response

from router.operations.attachments import fetch, give_to_case
from router.operations.launches import Launched, launch_once
from router.operations.offering import until_distributed
from router.pages import download, text_of
from router.pages.repeats import fingerprint
from router.portal.models import loaded_record, newest_versions
from router.portal.visits import Launcher
from store.attachments import LAUNCHING
from workflow.commands import Launch
from workflow.refusals import Cause, Refusal

routes = APIRouter(prefix="/launch")


@routes.get("")
async def choose(visit: Launcher) -> Response:
    return visit.page("launchable.html", records=newest_versions(visit))


@routes.get("/files/{file_id}")
async def attachment(visit: Launcher, file_id: str) -> Response:
    file = await fetch(visit.router, visit.tenant, visit.person, file_id)
    return download(file.name, file.content)


@routes.api_route("/{model:int}", methods=["GET", "POST"])
async def launch(visit: Launcher, model: int, key: str = "") -> Response:
    """`key` names one launch. It is in the address, so that the browser's Back keeps it."""
    router, tenant, record = visit.router, visit.tenant, loaded_record(visit, model)
    if not key and visit.request.method == "GET":
        return visit.redirect(f"/launch/{model}?key={_new_key()}")
    spec, submission = await router.model(tenant, model), await visit.submission(0)
    posted = await visit.posted()
    key = text_of(posted, "_key") or key or text_of(posted, "csrf_token")
    reference = text_of(posted, "reference").strip()
    form = await visit.form(spec, spec.root, {}, spec.root.inputs, None, submission)
    if submission and submission.action == "submit" and form.is_sound:
        command = Launch(form.document, reference)
        once = (f"launch {visit.person.id} {model} {key}", fingerprint(posted))
        await give_to_case(router, tenant, visit.person, form.attachments, LAUNCHING)
        try:
            launched = await launch_once(router, tenant, model, visit.actor, command, *once)
        except Refusal as refusal:
            form.blame(refusal)
        else:
            number = launched.number
            if not (launched.earlier and launched.differs):
                await give_to_case(router, tenant, visit.person, form.attachments, number)
                await until_distributed(router, tenant, spec, number)
                path = f"/cases/{number}" if visit.person.administrator else "/work"
                return visit.redirect(path, _notice(launched) + form.numbers_read)
            key = _new_key()
            form.refusal = Refusal(
                Cause.CONFLICT,
                f"This form has already launched case {number}, with other values. "
                "Send it again only if you want a second case with these.",
            )
    status = 200 if form.is_sound else 422
    return visit.page(
        "launch.html", status=status, record=record, form=form, reference=reference, key=key
    )


def _new_key() -> str:
    return secrets.token_urlsafe(9)


def _notice(launched: Launched) -> str:
    notice = f"Case {launched.number} is launched."
    if launched.earlier:
        return f"{notice} This form had done that already, so there is no second case."
    return notice + " Check its data: your earlier attempt may have come first." * launched.differs
