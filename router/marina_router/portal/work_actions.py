"""What is done from a list of work: starting the next item, and acting on several at once."""

import asyncio
import re
from collections import Counter
from typing import Literal

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from marina.web.pages import text_of
from marina.web.pages.formats import counted
from marina_router.portal.list_views import list_address, view_at
from marina_router.portal.request_context import RequestContext, Staff
from marina_router.services import worklists
from marina_router.services.records import Person
from marina_router.services.resourcing.privileges import ItemAction
from marina_router.services.work import Work, open_work

routes = APIRouter(prefix="/work")

Action = Literal["claim", "assign", "release"]

_MOST_SELECTED = 200
_CANDIDATES = 100
_SELECTED = re.compile(r"([0-9]{1,15})/([0-9]{1,15})/(.*)")  # case, serial, and the holder shown
_DONE = {
    "claim": "You have claimed {}.",
    "assign": "You have assigned {} to {}.",
    "release": "You have released {}.",
}


async def to_next_item(context: RequestContext, notice: str = "") -> Response:
    """Starts the first item that the person's list has: in their hands, or else on offer."""
    tenant, person, back = context.tenant, context.person, list_address(context)
    view = await view_at(context, back if back.partition("?")[0] == "/work" else "")
    for queue in (worklists.held_by(person), await worklists.offered_to(tenant, person)):
        page = await worklists.read_page(
            tenant, queue, view.wanted, view.query.sort, "", _CANDIDATES
        )
        cases = await worklists.cases_of(tenant, {row.number for row in page.rows})
        running = {one.number for one in cases.values() if one.state == CaseState.RUNNING}
        for row in (one for one in page.rows if one.number in running):
            try:
                work = await open_work(tenant, person, row.number, row.serial)
                item = work.item if ItemAction.FILL in work.acts else await work.start()
            except Refusal as refusal:  # it is suspended, or somebody else was quicker
                if refusal.cause is Cause.UNAVAILABLE:
                    return context.redirect(back, error=f"{notice} {refusal.message}".strip())
            else:
                return context.redirect(f"/work/{row.number}/{item.serial}", notice)
    return context.redirect(back, f"{notice} There is no next item that you can start.".strip())


@routes.post("/next")
async def next_item(context: Staff) -> Response:
    return await to_next_item(context)


@routes.post("/selected/{action}")
async def act_on_selected(context: Staff, action: Action) -> Response:
    form, back = await context.posted(), list_address(context)
    values = dict.fromkeys(map(str, form.getlist("item")))
    selected = [parts for parts in map(_SELECTED.fullmatch, values) if parts]
    to = context.organisation.people.get(text_of(form, "to"))
    if not 0 < len(selected) <= _MOST_SELECTED:
        return context.redirect(back, error=f"Select from 1 to {_MOST_SELECTED} work items first.")
    if action == "assign" and not to:
        return context.redirect(back, error="Choose who is to get them.")

    async def failure(parts: re.Match[str]) -> str:
        try:
            work = await open_work(context.tenant, context.person, int(parts[1]), int(parts[2]))
            if work.item.holder != parts[3]:
                return "It has changed hands since the list was shown."
            await _act(work, action, to)
        except Refusal as refusal:
            return refusal.message
        return ""

    failures = Counter(await asyncio.gather(*map(failure, selected)))
    done = failures.pop("", 0)
    if not failures:
        return context.redirect(back, _DONE[action].format(counted(done, "work item"), to))
    some = _DONE[action].format(f"{done} of {counted(len(selected), 'work item')}", to)
    causes = " ".join(f"For {count}: {cause}" for cause, count in failures.most_common(3))
    return context.redirect(back, error=f"{some} {causes}")


async def _act(work: Work, action: Action, to: Person | None) -> None:
    if action == "release":
        await work.do(ItemAction.RELEASE)
    elif action == "assign" and to:
        await work.delegate(to)
    elif work.item.holder != work.person.holder:
        await work.claim()
