"""Launching a case from a form."""

from fastapi import APIRouter, Response

from router.operations import cases
from router.operations.attachments import fetch, give_to_case
from router.operations.offering import until_distributed
from router.pages import download, text_of
from router.portal.models import loaded_record, newest_versions
from router.portal.visits import Launcher
from store.attachments import LAUNCHING
from workflow.commands import Launch
from workflow.refusals import Refusal

routes = APIRouter(prefix="/launch")


@routes.get("")
async def choose(visit: Launcher) -> Response:
    return visit.page("launchable.html", records=newest_versions(visit))


@routes.get("/files/{file_id}")
async def attachment(visit: Launcher, file_id: str) -> Response:
    file = await fetch(visit.router, visit.tenant, visit.person, file_id)
    return download(file.name, file.content)


@routes.api_route("/{model:int}", methods=["GET", "POST"])
async def launch(visit: Launcher, model: int) -> Response:
    router, tenant, record = visit.router, visit.tenant, loaded_record(visit, model)
    spec, submission = await router.model(tenant, model), await visit.submission(0)
    reference = text_of(await visit.posted(), "reference").strip() if submission else ""
    form = await visit.form(spec, spec.root, {}, spec.root.inputs, None, submission)
    if submission and submission.action == "submit" and form.is_sound:
        command = Launch(form.document, reference)
        await give_to_case(router, tenant, visit.person, form.attachments, LAUNCHING)
        try:
            number = await cases.launch(router, tenant, model, visit.actor, command)
        except Refusal as refusal:
            form.blame(refusal)
        else:
            await give_to_case(router, tenant, visit.person, form.attachments, number)
            await until_distributed(router, tenant, spec, number)
            path = f"/cases/{number}" if visit.person.administrator else "/work"
            return visit.redirect(path, f"Case {number} is launched.")
    status = 200 if form.is_sound else 422
    return visit.page("launch.html", status=status, record=record, form=form, reference=reference)
