"""The page of one work item: its form, and all that can be done with it."""

from contextlib import suppress

import msgspec
from fastapi import APIRouter, Response

from marina.core.audiences import Audience, read_party
from marina.core.items import STARTED, Status
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from marina.web.forms import Form, Submission
from marina.web.pages import download, text_of
from marina_router.portal.descriptions import offered_to
from marina_router.portal.list_views import list_address
from marina_router.portal.lost_items import gone_page
from marina_router.portal.request_context import RequestContext, Staff, title_of
from marina_router.portal.work_actions import to_next_item
from marina_router.services import drafts, piles
from marina_router.services.attachments import fetch
from marina_router.services.notes import notes_of
from marina_router.services.offering import offers_of
from marina_router.services.offline.check_out import checkout_candidate
from marina_router.services.records import Kind
from marina_router.services.resourcing.privileges import ItemAction
from marina_router.services.search import case_row
from marina_router.services.titles import read_titles
from marina_router.services.work import Work, open_work

routes = APIRouter(prefix="/work/{number:int}/{serial:int}")

Options = dict[str, list[tuple[str, str]]]  # values and labels, by group

_NOTES_SHOWN = 10
_SAVE_ATTEMPTS = 5
_SUSPENDED = (
    "This work item is suspended. Your draft is saved, and you can complete it once it is resumed."
)
_DONE = {
    ItemAction.CLAIM: "is now yours",
    ItemAction.RELEASE: "is released",
    ItemAction.DELEGATE: "is handed over",
    ItemAction.OFFER: "is on offer",
    ItemAction.SUSPEND: "is suspended",
    ItemAction.RESUME: "is resumed",
    ItemAction.SKIP: "is skipped",
}


async def _open(context: RequestContext, number: int, serial: int) -> Work:
    return await open_work(context.tenant, context.person, number, serial)


async def _form(context: RequestContext, work: Work, submission: Submission | None) -> Form:
    gateway, data = work.gateway, await work.input()
    outputs = gateway.outputs if _is_being_filled(work) else {}
    draft = None
    with suppress(msgspec.DecodeError):
        draft = msgspec.json.decode(work.item.draft or "", type=dict[str, str])
    return await context.form(work.spec, gateway, gateway.inputs, outputs, data, submission, draft)


def _is_being_filled(work: Work) -> bool:
    """Whether the person gets the form. While it is suspended, they can only save it."""
    started = work.item.status in STARTED and work.item.started_at
    return work.item.holder == work.person.holder and bool(started)


async def _page(
    context: RequestContext, work: Work, form: Form | None, refusal: Refusal | None
) -> Response:
    case = await case_row(context.tenant, work.number)
    acts = (
        work.acts - {ItemAction.START, ItemAction.SKIP}
        if case.state == CaseState.SUSPENDED
        else work.acts
    )
    filling, refused = _is_being_filled(work), form and not form.is_valid
    titles = await read_titles(context.tenant, work.number, [work.item.id])
    older = context.request.query_params.get("older", "")
    return context.page(
        "item.html",
        refusal,
        **({"status": 422} if refused and context.request.method == "POST" else {}),
        work=work,
        acts=acts,
        about=titles.get(work.item.serial, ""),
        notes=await notes_of(context.tenant, case, older, _NOTES_SHOWN),
        list_address=list_address(context),
        can_go_offline=await _can_go_offline(context, work),
        form=form,
        filling=filling,
        own_draft=None
        if filling
        else await drafts.find(context.tenant, context.person, work.number, work.item.serial),
        case=case,
        audience=offered_to(context.organisation, work.item.offered),
        colleagues=await _colleagues(context, work) if ItemAction.DELEGATE in acts else {},
        roles=_roles(context, work),
        unknown_partners=await work.unknown_partners() if ItemAction.DELEGATE in acts else [],
        errors=[(name, name) for name in work.errors],
        can_pile=await piles.can_begin(work),
        secondary=_secondary(context, work),
    )


async def _can_go_offline(context: RequestContext, work: Work) -> bool:
    is_background = context.request.method == "POST" and "_background" in await context.posted()
    if is_background or work.acts.isdisjoint((ItemAction.START, ItemAction.FILL)):
        return False
    with suppress(Refusal):
        candidate = await checkout_candidate(
            context.tenant, context.actor, context.person, work.number, work.item.id
        )
        return any(not option.obstacle for option in await candidate.options())
    return False


async def _colleagues(context: RequestContext, work: Work) -> Options:
    offers, barred = await offers_of(context.tenant), await work.barred()
    audiences = [read_party(party) for party in work.item.offered]
    fitting = {id for audience in audiences for id in offers.members(audience)}
    people = context.organisation.people.values()
    others = (one for one in people if one.holder != work.item.holder and one.id not in barred)
    return _fitting_first({one.id: str(one) for one in others}, fitting)


def _roles(context: RequestContext, work: Work) -> Options:
    organisation = context.organisation
    named = (organisation.unit(Kind.ROLE, role) for role in work.resourcing.roles)
    roles = {role.id: role.name for role in organisation.of_kind(Kind.ROLE)}
    return _fitting_first(roles, {role.id for role in named if role})


def _secondary(context: RequestContext, work: Work) -> list[str]:
    """Whom and what the task needs besides its holder."""
    organisation, names = context.organisation, []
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
async def item(context: Staff, number: int, serial: int) -> Response:
    try:
        work = await _open(context, number, serial)
    except Refusal as refusal:
        return await gone_page(context, number, serial, refusal)
    own = await drafts.find(context.tenant, context.person, number, serial)
    try:
        form = await _form(
            context, work, await context.submission(None) or (own.pending if own else None)
        )
    except Refusal as refusal:  # its input cannot be worked out, but it can still be skipped
        return await _page(context, work, None, refusal)
    return await _page(context, work, form, None)


@routes.post("")
async def fill_in(context: Staff, number: int, serial: int, next: bool = False) -> Response:
    try:
        work = await _open(context, number, serial)
        if not _is_being_filled(work):
            raise Refusal(Cause.CONFLICT, "This work item is no longer in your hands.")
    except Refusal as refusal:
        return await gone_page(context, number, serial, refusal)
    submission = await context.submission(number)
    assert submission
    form = await _form(context, work, submission)
    if submission.action == "submit" and form.is_valid:
        try:
            if work.item.status is Status.SUSPENDED:
                raise Refusal(Cause.CONFLICT, _SUSPENDED)
            await work.complete(form.document, is_current=submission.seen is not None)
        except Refusal as refusal:
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            form.show_error(refusal)
        else:
            await drafts.discard(context.tenant, context.person, number, serial)
            done = f"{title_of(work.task)} of case {number} is complete.{form.numbers_read}"
            if next:
                return await to_next_item(context, done)
            return context.redirect(list_address(context), done)
    if submission.action or submission.background:
        try:
            work, form = await _save(context, work, form, submission)
        except Refusal as refusal:  # it has only just gone
            return await gone_page(context, number, serial, refusal)
    if submission.action and form.is_valid:
        return context.redirect(f"/work/{number}/{serial}", "Your draft is saved.")
    return await _page(context, work, form, None)


async def _save(
    context: RequestContext, work: Work, form: Form, submission: Submission
) -> tuple[Work, Form]:
    """Saves the form as a draft. If another save comes first, it is merged with that one too."""
    for attempts_left in reversed(range(_SAVE_ATTEMPTS)):
        if form.has_conflicts:
            break
        try:
            await work.save_draft(msgspec.json.encode(form.draft).decode())
        except Refusal as refusal:
            if refusal.cause in (Cause.NOT_FOUND, Cause.FORBIDDEN):
                raise
            if refusal.cause is not Cause.CONFLICT or not attempts_left:
                form.refusal = form.refusal or refusal
                break
            work, earlier = await _open(context, work.number, work.item.serial), form
            if not _is_being_filled(work):
                raise
            form = await _form(context, work, submission)
            if submission.action == "submit" and form.is_valid:  # but it was not completed
                form.refusal = earlier.refusal or refusal
        else:
            form.note_saved()
            place = (work.number, work.item.serial, title_of(work.task))
            await drafts.keep(context.tenant, context.person, *place, drafts.Content(form.fields))
            break
    return work, form


@routes.post("/discard")
async def discard_draft(context: Staff, number: int, serial: int) -> Response:
    await drafts.discard(context.tenant, context.person, number, serial)
    return context.redirect("/work", "Your text is discarded.")


@routes.get("/files/{file_id}")
async def attachment(context: Staff, number: int, serial: int, file_id: str) -> Response:
    work = await _open(context, number, serial)
    seen = f"{await work.input()} {work.item.draft}"
    file = await fetch(context.tenant, context.person, file_id, number, seen)
    return download(file.name, file.content)


@routes.post("/throw")
async def throw_error(context: Staff, number: int, serial: int) -> Response:
    form = await context.posted()

    async def throw() -> None:
        work = await _open(context, number, serial)
        await work.throw(text_of(form, "error"), text_of(form, "message"))

    return await context.attempt(
        throw(), list_address(context), "The task has ended with that error."
    )


@routes.post("/{act}")
async def act_on(context: Staff, number: int, serial: int, act: ItemAction) -> Response:
    form = await context.posted()
    back = list_address(context)
    try:
        work = await _open(context, number, serial)
        if act is ItemAction.START:
            return context.redirect(f"/work/{number}/{(await work.start()).serial}")
        await _act(context, work, act, text_of(form, "to"), "override_four_eyes" in form)
    except Refusal as refusal:
        return context.redirect(back, error=refusal.message)
    if act in (ItemAction.SUSPEND, ItemAction.RESUME):
        back = f"/work/{number}/{serial}"
    return context.redirect(back, f"{title_of(work.task)} of case {number} {_DONE[act]}.")


async def _act(
    context: RequestContext, work: Work, act: ItemAction, to: str, override: bool
) -> None:
    if act is ItemAction.CLAIM:
        await work.claim()
    elif act is ItemAction.DELEGATE and to in context.organisation.people:
        await work.delegate(context.organisation.people[to], override)
    elif act is ItemAction.OFFER and to in context.organisation.units:
        await work.offer(Audience(roles=(to,)))
    elif act in (ItemAction.DELEGATE, ItemAction.OFFER, ItemAction.FILL):
        raise Refusal(Cause.INVALID, "Choose who is to get it.")
    else:
        await work.do(act)
