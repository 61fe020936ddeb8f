"""The pages of one case."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Response

from marina.core import commands
from marina.core.documents import join_values, split_values
from marina.core.events import (
    CaseDataUpdated,
    IncidentRaised,
    IncidentResolved,
    ItemChanged,
    ItemDataUpdated,
)
from marina.core.hidden_variables import hidden_variables
from marina.core.history import HistoryEvent, is_skipped_or_timed_out
from marina.core.model import Decomposition, Specification, Values, Variable
from marina.core.refusals import Cause, Refusal
from marina.core.versions import version_order
from marina.core.views import CaseView, NetView, Reply
from marina.schemas.cases import PLAIN_ACTIONS, PlainActionName
from marina.web.forms import DisplayValue, show_values
from marina.web.pages import download, text_of
from marina_router.portal import drawings, menus
from marina_router.portal.descriptions import author, line_of
from marina_router.portal.request_context import Administrator, Reader, RequestContext
from marina_router.portal.worklists import open_work_of
from marina_router.services.attachments import fetch
from marina_router.services.case_changes import command_of, models_of
from marina_router.services.cases import HIGHEST_NUMBER, run
from marina_router.services.erasures import erasure_of
from marina_router.services.records import CaseRow, SpecificationRecord
from marina_router.services.related_cases import related_cases_of
from marina_router.services.rights import Right, may, visible_case
from marina_router.services.search import Page, history, require_history
from marina_router.services.specifications import record_of

routes = APIRouter(prefix="/cases/{number:int}")

_EVENTS_DRAWN = 2000
_EVENTS_PER_PAGE = 200
_NETS_SHOWN = 20
_OUTPUT_SHOWN = 20_000


@dataclass
class OpenedCase:
    context: RequestContext
    row: CaseRow
    record: SpecificationRecord
    spec: Specification

    @property
    def path(self) -> str:
        return f"/cases/{self.row.number}"

    async def view(self) -> CaseView:
        view = await self.run(commands.ReadCase())
        assert isinstance(view, CaseView)
        return view

    async def run(self, command: commands.AnyCommand) -> Reply:
        tenant, actor = self.context.tenant, self.context.actor
        answer = await run(tenant, self.row.number, actor, command, Reply)
        if answer.specification_id != self.record.id:  # it has just moved
            self.record = await record_of(tenant, answer.specification_id)
            self.spec = await tenant.model(self.record.id)
        return answer.reply

    def shown(
        self, spec: Specification, owner: str, variables: Mapping[str, Variable]
    ) -> dict[str, Variable]:
        """The variables that this person may see. Only an administrator sees hidden ones.

        What the case's present version hides is hidden in the events of an earlier one too.
        """
        if self.context.person.administrator:
            return dict(variables)
        hidden = hidden_variables(spec) | hidden_variables(self.spec)
        return {name: one for name, one in variables.items() if (owner, name) not in hidden}

    def other_versions(self) -> list[SpecificationRecord]:
        """The versions that the case could move to, the highest first."""
        loaded = self.context.tenant.specifications.values()
        others = [one for one in loaded if one.key == self.record.key and one.id != self.record.id]
        return sorted(others, key=lambda one: version_order(one.version), reverse=True)

    async def past(self) -> Page[HistoryEvent]:
        """As much of its history as is drawn."""
        return await history(self.context.tenant, self.row.number, limit=_EVENTS_DRAWN)


async def _visible(context: Reader, number: int) -> OpenedCase:
    tenant = context.tenant
    try:
        row = await visible_case(tenant, context.person, number)
    except Refusal as refusal:
        is_told = context.person.administrator and refusal.cause is Cause.NOT_FOUND
        if is_told and (erasure := await erasure_of(tenant, number)):
            raise Refusal(
                Cause.NOT_FOUND, f"Case {number} was erased by {erasure.actor}."
            ) from None
        raise
    record = await record_of(tenant, row.specification_id)
    return OpenedCase(context, row, record, await tenant.model(record.id))


async def _opened(context: Administrator, number: int) -> OpenedCase:
    return await _visible(context, number)


VisibleCase = Annotated[OpenedCase, Depends(_visible)]  # to read it
Case = Annotated[OpenedCase, Depends(_opened)]  # to change it


def case_page(case: OpenedCase, template: str, **values: Any) -> Response:
    tabs = menus.below(case.path, menus.CASE_TABS)
    return case.context.page(template, case=case, tabs=tabs, **values)


@routes.get("")
async def overview(case: VisibleCase, after: str = "", version: str = "") -> Response:
    context, number = case.context, case.row.number
    view, unreadable = None, None
    try:
        view = await case.view()
    except Refusal as refusal:  # a damaged case still has its history
        unreadable = refusal
    past = await case.past()
    models = await models_of(context.tenant, case.record.id, past.rows)
    earlier = {one.version: key for key, one in models.items() if key not in (0, case.record.id)}
    spec, drawn, present = case.spec, past.rows, view
    if shown := earlier.get(version):  # as the case left it
        last = max(n for n, one in enumerate(drawn) if one.specification_id == shown)
        spec, drawn, present = models[shown], drawn[: last + 1], None
    net = drawings.chosen_net(context, spec)
    return case_page(
        case,
        "case.html",
        view=view,
        unreadable=unreadable,
        net=net,
        spec=spec,
        earlier_versions=list(earlier),
        drawing=await drawings.drawing(context, spec, net, drawings.progress(net, present, drawn)),
        relatives=[
            one
            for one in await related_cases_of(context.tenant, number, limit=101)
            if await may(context.tenant, context.person, Right.LOOK_UP, one.case.specification_id)
        ],
        leads=await may(context.tenant, context.person, Right.LEAD, case.record.id),
        partly_drawn=bool(past.cursor),
        items=await open_work_of(context, number, after),
    )


def _nets(case: OpenedCase, view: CaseView) -> list[NetView]:
    return view.nets or [NetView("", case.spec.root.id, {}, {}, view.data or "<none/>")]


def _shown_in(case: OpenedCase, net: NetView) -> tuple[dict[str, Variable], Values]:
    variables = case.shown(case.spec, net.net, case.spec.nets[net.net].variables)
    return variables, {n: one for n, one in split_values(net.data)[1].items() if n in variables}


@routes.get("/data")
async def data(case: VisibleCase) -> Response:
    spec, nets = case.spec, _nets(case, await case.view())
    shown = [(net, show_values(spec, *_shown_in(case, net))) for net in nets[:_NETS_SHOWN]]
    return case_page(case, "case_data.html", nets=shown, left_out=len(nets) - len(shown))


@routes.api_route("/correct", methods=["GET", "POST"])
async def correct(case: Case, variable: str, path: str = "") -> Response:
    """Correct one variable, so that what the case has changed meanwhile is not undone."""
    instance = next((net for net in (await case.view()).nets if net.path == path), None)
    net = instance and case.spec.nets[instance.net]
    if case.row.ended_at:
        message = f"The case is {case.row.state}, so its data can no longer be corrected."
        raise Refusal(Cause.CONFLICT, message)
    if not instance or not net or variable not in net.variables:
        raise Refusal(Cause.NOT_FOUND, "The case no longer has that variable.")
    submission = await case.context.submission(case.row.number)
    asked = {variable: correctable(net.variables[variable])}
    form = await case.context.form(
        case.spec, Decomposition(id=net.id), {}, asked, instance.data, submission
    )
    try:
        if submission and submission.action == "submit" and form.is_valid:
            read = join_values(net.id, {variable: split_values(instance.data)[1][variable]})
            await case.run(commands.UpdateCaseData(form.document, path, read))
            return case.context.redirect(
                f"{case.path}/data", f"The data is corrected.{form.numbers_read}"
            )
    except Refusal as refusal:
        form.show_error(refusal)
    return case_page(case, "case_correct.html", form=form, status=200 if form.is_valid else 422)


def correctable(variable: Variable) -> Variable:
    """A variable as the form for a correction shows it.

    What hides a variable from a clerk, or fills it in, does not apply to a correction.
    """
    kept = {k: v for k, v in variable.attributes.items() if k in ("label", "tooltip", "textarea")}
    return replace(
        variable, attributes=kept, optional=False, initial_value=None, default_value=None
    )


@routes.get("/timeline")
async def timeline(case: VisibleCase, after: str = "") -> Response:
    context = case.context
    await require_history(context.tenant, case.row.number)
    page = await history(context.tenant, case.row.number, after, _EVENTS_PER_PAGE)
    organisation = context.organisation
    models = await models_of(context.tenant, case.record.id, page.rows)
    lines = [
        (
            one.at,
            line,
            author(organisation, one),
            _output(case, spec, one),
            _corrections(case, spec, one),
        )
        for one in page.rows
        for spec in [models[one.specification_id]]
        if context.person.administrator
        or not isinstance(one.event, IncidentRaised | IncidentResolved)
        if (line := line_of(organisation, spec, one))
    ]
    return case_page(case, "case_timeline.html", lines=lines, cursor=page.cursor)


def _output(
    case: OpenedCase, spec: Specification, history_event: HistoryEvent
) -> list[DisplayValue]:
    event = history_event.event
    if not isinstance(event, ItemChanged) or not 0 < len(event.output or "") < _OUTPUT_SHOWN:
        return []
    if is_skipped_or_timed_out(event):
        return []
    gateway = spec.gateways[spec.task(event.item.net, event.item.task).decomposition]
    return show_values(
        spec, case.shown(spec, gateway.id, gateway.outputs), split_values(event.output or "")[1]
    )


def _corrections(
    case: OpenedCase, spec: Specification, history_event: HistoryEvent
) -> list[tuple[DisplayValue | None, DisplayValue]]:
    """Each changed variable before and after. What 0.1.0 stored has no value before."""
    match event := history_event.event:
        case CaseDataUpdated():
            net, after = split_values(event.data)
            variables = case.shown(spec, net, spec.nets[net].variables)
        case ItemDataUpdated():
            after = split_values(event.item.data or "<none/>")[1]
            declared = spec.parameters_of(spec.task(event.item.net, event.item.task))
            variables = case.shown(spec, declared.id, declared.outputs | declared.inputs)
        case _:
            return []
    before = split_values(event.previous)[1] if event.previous else {}
    changed = {n: one for n, one in variables.items() if n in after and after[n] != before.get(n)}
    pairs = zip(show_values(spec, changed, before), show_values(spec, changed, after), strict=True)
    return [(old if event.previous else None, new) for old, new in pairs]


@routes.get("/files/{file_id}")
async def attachment(case: VisibleCase, file_id: str) -> Response:
    context = case.context
    nets = [] if context.person.administrator else _nets(case, await case.view())
    seen = " ".join(text for net in nets for text in _shown_in(case, net)[1].values())
    file = await fetch(context.tenant, context.person, file_id, case.row.number, seen)
    return download(file.name, file.content)


@routes.post("/incidents/{serial:int}/retry")
async def retry(case: Case, serial: int) -> Response:
    back = "/cases/incidents" if text_of(await case.context.posted(), "back") else case.path
    command = commands.RetryIncident(min(serial, HIGHEST_NUMBER))
    return await case.context.attempt(case.run(command), back, "It is being tried again.")


@routes.post("/state/{act}")
async def change_state(case: Case, act: Literal[PlainActionName, "cancel"]) -> Response:
    if act == "cancel":
        reason = text_of(await case.context.posted(), "reason")
        change, done = case.run(commands.CancelCase(reason)), "cancelled"
    else:
        change, done = case.run(command_of(PLAIN_ACTIONS[act])), PLAIN_ACTIONS[act].done
    return await case.context.attempt(change, case.path, f"The case is {done}.")
