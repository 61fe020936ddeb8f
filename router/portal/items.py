"""The page of one work item: its form, and all that can be done with it."""

from contextlib import suppress

import msgspec
from fastapi import APIRouter, Response

from router.forms import Form, Submission
from router.operations import piles
from router.operations.attachments import fetch
from router.operations.offering import offers_of
from router.operations.search import case_row
from router.operations.work import Work, open_work
from router.pages import download, text_of
from router.portal import drafts
from router.portal.visits import Staff, Visit, title_of
from router.portal.wording import offered_to
from router.resourcing.audiences import Audience, read_party
from router.resourcing.privileges import Act
from store.people import Kind
from workflow.items import Status
from workflow.refusals import Cause, Refusal
from workflow.views import CaseState

routes = APIRouter(prefix="/work/{number:int}/{serial:int}")

Options = dict[str, list[tuple[str, str]]]  # values and labels, by group

_SUSPENDED = (
    "This work item is suspended. Your draft is saved, and you can complete it once it is resumed."
)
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
    gateway, data = work.gateway, await work.input()
    outputs = gateway.outputs if _is_being_filled(work) else {}
    draft = None
    with suppress(msgspec.DecodeError):
        draft = msgspec.json.decode(work.item.draft or "", type=dict[str, str])
    return await visit.form(work.spec, gateway, gateway.inputs, outputs, data, submission, draft)


def _is_being_filled(work: Work) -> bool:
    """Also while it is suspended: its holder can then save a draft, though not complete it."""
    started = work.item.status in (Status.EXECUTING, Status.SUSPENDED) and work.item.started_at
    return work.item.holder == work.person.holder and bool(started)


async def _page(visit: Visit, work: Work, form: Form | None, refusal: Refusal | None) -> Response:
    case = await case_row(visit.router, visit.tenant, work.number)
    acts = work.acts - {Act.START, Act.SKIP} if case.state == CaseState.SUSPENDED else work.acts
    filling, refused = _is_being_filled(work), form and not form.is_sound
    return visit.page(
        "item.html",
        refusal,
        **({"status": 422} if refused and visit.request.method == "POST" else {}),
        work=work,
        acts=acts,
        form=form,
        filling=filling,
        own_draft=None if filling else await drafts.find(visit, work.number, work.item.serial),
        case=case,
        audience=offered_to(visit.organisation, work.item.offered),
        colleagues=await _colleagues(visit, work) if Act.DELEGATE in acts else {},
        roles=_roles(visit, work),
        can_pile=await piles.can_begin(work),
        secondary=_secondary(visit, work),
    )


async def _colleagues(visit: Visit, work: Work) -> Options:
    offers, barred = await offers_of(visit.router, visit.tenant), await work.barred()
    audiences = [read_party(party) for party in work.item.offered]
    fitting = {id for audience in audiences for id in offers.members(audience)}
    people = visit.organisation.people.values()
    others = (one for one in people if one.holder != work.item.holder and one.id not in barred)
    return _fitting_first({one.id: str(one) for one in others}, fitting)


def _roles(visit: Visit, work: Work) -> Options:
    organisation = visit.organisation
    named = (organisation.unit(Kind.ROLE, role) for role in work.resourcing.roles)
    roles = {role.id: role.name for role in organisation.of_kind(Kind.ROLE)}
    return _fitting_first(roles, {role.id for role in named if role})


def _secondary(visit: Visit, work: Work) -> list[str]:
    """Whom and what the task needs besides its holder."""
    organisation, names = visit.organisation, []
    for kind, written in work.resourcing.secondary:
        role = organisation.unit(Kind.ROLE, written) if kind == "role" else None
        person = organisation.person(written) if kind == "participant" else None
        names.append(role.name if role else str(person or written))
    return names


def _fitting_first(names: dict[str, str], fitting: set[str]) -> Options:
    groups: Options = {"Fit this task": [], "Others": []}
    for id, name in sorted(names.items(), key=lambda one: one[1].casefold()):
        groups["Fit this task" if id in fitting else "Others"].append((id, name))
    return {label: options for label, options in groups.items() if options}


@routes.get("")
async def item(visit: Staff, number: int, serial: int) -> Response:
    try:
        work = await _open(visit, number, serial)
    except Refusal as refusal:
        return await drafts.gone_page(visit, number, serial, refusal)
    own = await drafts.find(visit, number, serial)
    try:
        form = await _form(
            visit, work, await visit.submission(None) or (own.pending if own else None)
        )
    except Refusal as refusal:  # its input cannot be worked out, but it can still be skipped
        return await _page(visit, work, None, refusal)
    return await _page(visit, work, form, None)


@routes.post("")
async def fill_in(visit: Staff, number: int, serial: int) -> Response:
    try:
        work = await _open(visit, number, serial)
        if not _is_being_filled(work):
            raise Refusal(Cause.CONFLICT, "This work item is no longer in your hands.")
    except Refusal as refusal:
        return await drafts.gone_page(visit, number, serial, refusal)
    submission = await visit.submission(number)
    assert submission
    form = await _form(visit, work, submission)
    if submission.action == "submit" and form.is_sound:
        try:
            if work.item.status is Status.SUSPENDED:
                raise Refusal(Cause.CONFLICT, _SUSPENDED)
            await work.complete(form.document, is_current=submission.seen is not None)
        except Refusal as refusal:
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            form.blame(refusal)
        else:
            await drafts.discard(visit, number, serial)
            done = f"{title_of(work.task)} of case {number} is complete."
            return visit.redirect("/work", done + form.numbers_read)
    if (submission.action or submission.background) and not form.has_conflicts:
        try:
            await work.save_draft(msgspec.json.encode(form.draft).decode())
        except Refusal as refusal:
            if refusal.cause in (Cause.NOT_FOUND, Cause.FORBIDDEN):  # it has only just gone
                return await drafts.gone_page(visit, number, serial, refusal)
            form.refusal = form.refusal or refusal
        else:
            form.note_saved()
            await drafts.keep(
                visit, number, serial, title_of(work.task), drafts.Content(form.fields)
            )
    if submission.action and form.is_sound:
        return visit.redirect(f"/work/{number}/{serial}", "Your draft is saved.")
    return await _page(visit, work, form, None)


@routes.post("/discard")
async def discard_draft(visit: Staff, number: int, serial: int) -> Response:
    await drafts.discard(visit, number, serial)
    return visit.redirect("/work", "Your text is discarded.")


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
