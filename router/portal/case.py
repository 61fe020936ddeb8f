"""The pages of one case."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Response

from router.forms import Shown, show_values
from router.operations.attachments import fetch
from router.operations.cases import HIGHEST_NUMBER, run
from router.operations.relatives import relatives_of
from router.operations.search import case_row, find_items, history
from router.operations.specifications import record_of
from router.pages import download, text_of
from router.portal import drawings, menus
from router.portal.visits import Administrator, Visit
from router.portal.wording import author, line_of
from router.portal.worklists import described
from store.search import CaseRow, ItemFilter
from store.specifications import SpecificationRecord
from workflow import commands
from workflow.documents import split_values
from workflow.events import CaseDataUpdated, ItemChanged, ItemDataUpdated
from workflow.history import Happening, is_passed_over
from workflow.model import Decomposition, Specification, Variable
from workflow.refusals import Cause, Refusal
from workflow.views import CaseView, NetView, Reply

routes = APIRouter(prefix="/cases/{number:int}")

_EVENTS_DRAWN = 2000
_EVENTS_PER_PAGE = 200
_NETS_SHOWN = 20
_OUTPUT_SHOWN = 20_000
_ACTS: dict[str, tuple[commands.AnyCommand, str]] = {
    "suspend": (commands.SuspendCase(), "suspended"),
    "resume": (commands.ResumeCase(), "resumed"),
    "cancel": (commands.CancelCase(), "cancelled"),
}


@dataclass
class OpenedCase:
    visit: Visit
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
        router, tenant, actor = self.visit.router, self.visit.tenant, self.visit.actor
        return (await run(router, tenant, self.row.number, actor, command, Reply)).reply


async def _opened(visit: Administrator, number: int) -> OpenedCase:
    router, tenant = visit.router, visit.tenant
    row = await case_row(router, tenant, number)
    record = await record_of(router, tenant, row.specification_id)
    return OpenedCase(visit, row, record, await router.model(tenant, record.id))


Case = Annotated[OpenedCase, Depends(_opened)]


def case_page(case: OpenedCase, template: str, **values: Any) -> Response:
    tabs = menus.below(case.path, menus.CASE_TABS)
    return case.visit.page(template, case=case, tabs=tabs, **values)


@routes.get("")
async def overview(case: Case, after: str = "") -> Response:
    visit, number = case.visit, case.row.number
    view, unreadable = None, None
    try:
        view = await case.view()
    except Refusal as refusal:  # a damaged case still has its history
        unreadable = refusal
    past = await history(visit.router, visit.tenant, number, limit=_EVENTS_DRAWN)
    items = await find_items(visit.router, visit.tenant, ItemFilter(number=number), after)
    net = drawings.chosen_net(visit, case.spec)
    return case_page(
        case,
        "case.html",
        view=view,
        unreadable=unreadable,
        net=net,
        drawing=await drawings.drawing(
            visit, case.spec, net, drawings.progress(net, view, past.rows)
        ),
        relatives=await relatives_of(visit.router, visit.tenant, number, limit=101),
        partly_drawn=bool(past.cursor),
        items=await described(visit, items),
    )


def _nets(case: OpenedCase, view: CaseView) -> list[NetView]:
    return view.nets or [NetView("", case.spec.root.id, {}, {}, view.data or "<none/>")]


@routes.get("/data")
async def data(case: Case) -> Response:
    spec, nets = case.spec, _nets(case, await case.view())
    shown = [
        (net, show_values(spec, spec.nets[net.net].variables, split_values(net.data)[1]))
        for net in nets[:_NETS_SHOWN]
    ]
    return case_page(case, "case_data.html", nets=shown, left_out=len(nets) - len(shown))


@routes.api_route("/correct", methods=["GET", "POST"])
async def correct(case: Case, variable: str, path: str = "") -> Response:
    """One variable at a time, so that what the case has changed meanwhile is not undone."""
    instance = next((net for net in (await case.view()).nets if net.path == path), None)
    net = instance and case.spec.nets[instance.net]
    if case.row.ended_at:
        message = f"The case is {case.row.state}, so its data can no longer be corrected."
        raise Refusal(Cause.CONFLICT, message)
    if not instance or not net or variable not in net.variables:
        raise Refusal(Cause.NOT_FOUND, "The case no longer has that variable.")
    submission = await case.visit.submission(case.row.number)
    asked = {variable: _correctable(net.variables[variable])}
    form = await case.visit.form(
        case.spec, Decomposition(id=net.id), {}, asked, instance.data, submission
    )
    try:
        if submission and submission.action == "submit" and form.is_sound:
            await case.run(commands.UpdateCaseData(form.document, path))
            return case.visit.redirect(
                f"{case.path}/data", f"The data is corrected.{form.numbers_read}"
            )
    except Refusal as refusal:
        form.blame(refusal)
    return case_page(case, "case_correct.html", form=form, status=200 if form.is_sound else 422)


def _correctable(variable: Variable) -> Variable:
    """What hides a variable from a clerk, or fills it in, does not apply to a correction."""
    kept = {k: v for k, v in variable.attributes.items() if k in ("label", "tooltip", "textarea")}
    return replace(
        variable, attributes=kept, optional=False, initial_value=None, default_value=None
    )


@routes.get("/timeline")
async def timeline(case: Case, after: str = "") -> Response:
    visit = case.visit
    page = await history(visit.router, visit.tenant, case.row.number, after, _EVENTS_PER_PAGE)
    spec, organisation = case.spec, visit.organisation
    lines = [
        (one.at, line, author(organisation, one), _output(spec, one), _corrections(spec, one))
        for one in page.rows
        if (line := line_of(organisation, spec, one))
    ]
    return case_page(case, "case_timeline.html", lines=lines, cursor=page.cursor)


def _output(spec: Specification, happening: Happening) -> list[Shown]:
    event = happening.event
    if not isinstance(event, ItemChanged) or not 0 < len(event.output or "") < _OUTPUT_SHOWN:
        return []
    if is_passed_over(event):
        return []
    gateway = spec.gateways[spec.task(event.item.net, event.item.task).decomposition]
    return show_values(spec, gateway.outputs, split_values(event.output or "")[1])


def _corrections(spec: Specification, happening: Happening) -> list[tuple[Shown | None, Shown]]:
    """Each changed variable before and after. What 0.1.0 stored has no value before."""
    match event := happening.event:
        case CaseDataUpdated():
            net, after = split_values(event.data)
            variables = spec.nets[net].variables
        case ItemDataUpdated():
            after = split_values(event.item.data or "<none/>")[1]
            declared = spec.parameters_of(spec.task(event.item.net, event.item.task))
            variables = declared.outputs | declared.inputs
        case _:
            return []
    before = split_values(event.previous)[1] if event.previous else {}
    changed = {n: one for n, one in variables.items() if n in after and after[n] != before.get(n)}
    pairs = zip(show_values(spec, changed, before), show_values(spec, changed, after), strict=True)
    return [(old if event.previous else None, new) for old, new in pairs]


@routes.get("/files/{file_id}")
async def attachment(visit: Administrator, file_id: str) -> Response:
    file = await fetch(visit.router, visit.tenant, visit.person, file_id)
    return download(file.name, file.content)


@routes.post("/incidents/{serial:int}/retry")
async def retry(case: Case, serial: int) -> Response:
    back = "/cases/incidents" if text_of(await case.visit.posted(), "back") else case.path
    command = commands.RetryIncident(min(serial, HIGHEST_NUMBER))
    return await case.visit.attempt(case.run(command), back, "It is being tried again.")


@routes.post("/state/{act}")
async def change_state(case: Case, act: Literal["suspend", "resume", "cancel"]) -> Response:
    command, done = _ACTS[act]
    return await case.visit.attempt(case.run(command), case.path, f"The case is {done}.")
