"""The page of one work item: its form, and all that can be done with it."""

from contextlib import suppress

import msgspec
from fastapi import APIRouter, Response

from router.forms import Form, Submission
from router.operations.attachments import fetch
from router.operations.search import case_row
from router.operations.work import Work, open_work
from router.pages import download, text_of
from router.portal.visits import Staff, Visit, title_of
from router.portal.wording import offered_to
from router.resourcing.audiences import Audience
from router.resourcing.privileges import Act
from store.people import Kind
from workflow.refusals import Cause, Refusal
from workflow.views import CaseState

routes = APIRouter(prefix="/work/{number:int}/{serial:int}")

_DONE = {
    Act.CLAIM: "is now yours",
    Act.RELEASE: "is released",
    Act.DELEGATE: "is handed over",
    Act.OFFER: "is on offer",
    Act.SUSPEND: "is suspended",
    Act.RESUME: "is resumed",
    Act.SKIP: "is skipped",
}


async def _open(visit: Visit, number: int, serial: int) -> Work:
    return await open_work(visit.router, visit.tenant, visit.person, number, serial)


async def _form(visit: Visit, work: Work, submission: Submission | None) -> Form:
    gateway = work.gateway
    outputs = gateway.outputs if Act.FILL in work.acts else {}
    data = await work.input()
    return await visit.form(work.spec, gateway, gateway.inputs, outputs, data, submission)


async def _page(visit: Visit, work: Work, form: Form | None, refusal: Refusal | None) -> Response:
    case = await case_row(visit.router, visit.tenant, work.number)
    acts = work.acts - {Act.START, Act.SKIP} if case.state == CaseState.SUSPENDED else work.acts
    barred = await work.barred() if Act.DELEGATE in acts else set()
    others = (p for p in visit.organisation.people.values() if p.holder != work.item.holder)
    return visit.page(
        "item.html",
        refusal,
        **({"status": 422} if form and not form.is_sound else {}),
        work=work,
        acts=acts,
        form=form,
        case=case,
        audience=offered_to(visit.organisation, work.item.offered),
        colleagues=[(person.id, str(person)) for person in others if person.id not in barred],
        roles=[(role.id, role.name) for role in visit.organisation.of_kind(Kind.ROLE)],
    )


def _draft_of(work: Work) -> Submission | None:
    with suppress(msgspec.DecodeError):
        return Submission(msgspec.json.decode(work.item.draft or "", type=dict[str, str]))
    return None


@routes.get("")
async def item(visit: Staff, number: int, serial: int) -> Response:
    work = await _open(visit, number, serial)
    try:
        form = await _form(visit, work, _draft_of(work))
    except Refusal as refusal:  # its input cannot be worked out, but it can still be skipped
        return await _page(visit, work, None, refusal)
    return await _page(visit, work, form, None)


@routes.post("")
async def fill_in(visit: Staff, number: int, serial: int) -> Response:
    work = await _open(visit, number, serial)
    if work.item.holder != visit.person.holder or not work.item.started_at:
        raise Refusal(Cause.CONFLICT, "This work item is no longer in your hands.")
    submission = await visit.submission(number)
    assert submission
    work_again = f"/work/{number}/{serial}"
    form = await visit.form(
        work.spec,
        work.gateway,
        work.gateway.inputs,
        work.gateway.outputs,
        work.item.data,
        submission,
    )
    try:
        if submission.action == "submit" and form.is_sound:
            await work.complete(form.document)
            return visit.redirect("/work", f"{title_of(work.task)} of case {number} is complete.")
    except Refusal as refusal:
        form.blame(refusal)
    try:
        if submission.action:
            await work.save_draft(msgspec.json.encode(submission.fields).decode())
    except Refusal as refusal:
        form.refusal = form.refusal or refusal
    if submission.action and form.is_sound:
        return visit.redirect(work_again, "Your draft is saved.")
    return await _page(visit, work, form, None)


@routes.get("/files/{file_id}")
async def attachment(visit: Staff, number: int, serial: int, file_id: str) -> Response:
    work = await _open(visit, number, serial)
    seen = f"{await work.input()} {work.item.draft}"
    file = await fetch(visit.router, visit.tenant, visit.person, file_id, number, seen)
    return download(file.name, file.content)


@routes.post("/{act}")
async def act_on(visit: Staff, number: int, serial: int, act: Act) -> Response:
    form = await visit.posted()
    back = "/work/unassigned" if text_of(form, "back") else "/work"
    try:
        work = await _open(visit, number, serial)
        if act is Act.START:
            return visit.redirect(f"/work/{number}/{(await work.start()).serial}")
        await _act(visit, work, act, text_of(form, "to"))
    except Refusal as refusal:
        return visit.redirect(back, error=refusal.message)
    if act in (Act.SUSPEND, Act.RESUME):
        back = f"/work/{number}/{serial}"
    return visit.redirect(back, f"{title_of(work.task)} of case {number} {_DONE[act]}.")


async def _act(visit: Visit, work: Work, act: Act, to: str) -> None:
    if act is Act.CLAIM:
        await work.claim()
    elif act is Act.DELEGATE and to in visit.organisation.people:
        await work.delegate(visit.organisation.people[to])
    elif act is Act.OFFER and to in visit.organisation.units:
        await work.offer(Audience(roles=(to,)))
    elif act in (Act.DELEGATE, Act.OFFER, Act.FILL):
        raise Refusal(Cause.INVALID, "Choose who is to get it.")
    else:
        await work.do(act)
