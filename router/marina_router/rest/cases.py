"""Routes that find, show and steer cases."""

from typing import Annotated, Any, Literal

from fastapi import Path, Query
from pydantic import Field
from typing_extensions import TypedDict

from marina.core import commands
from marina.core.commands import AnyCommand
from marina.core.documents import join_values, split_values
from marina.core.history import is_nominal_start
from marina.core.model import Net
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseView, Done
from marina.store.search import OPEN_STATES, CaseFilter
from marina.web.json_encoding import milliseconds_of
from marina.web.problems import pointing_into
from marina_router.rest.batches import Results, each
from marina_router.rest.calls import Call
from marina_router.rest.events import Event, show_event
from marina_router.rest.fields import (
    LONGEST_WAIT_SECONDS,
    MOST_IN_BATCH,
    Body,
    CaseId,
    Data,
    Paging,
    Text,
    Time,
)
from marina_router.rest.resources import (
    Case,
    CaseDataRenderer,
    CaseSummary,
    NextCursor,
    State,
    case_summary,
    name_of,
)
from marina_router.rest.routing import routes
from marina_router.services import search
from marina_router.services.cases import case_number, whole_case
from marina_router.services.data import as_document
from marina_router.services.long_polls import Specifications, until_case_stops

api = routes("Cases")

NetId = Annotated[str, Path(description="A case such as `7`, or one of its `nets`, such as `7.1`.")]


class SpecificationSearch(Paging):
    specification: Text = ""
    """Its `id` or `uri`."""
    version: Text = ""
    """Of that specification. All versions, by default."""

    async def specifications(self, call: Call) -> Specifications:
        return await search.specification_filter(call.tenant, self.specification, self.version)


class CaseSearch(SpecificationSearch):
    state: list[Literal[State, "open"]] = []  # noqa: RUF012
    """Any of these. `open` stands for all but completed and cancelled."""
    reference: Text = ""
    started_from: Time | None = None
    started_before: Time | None = None
    ended_from: Time | None = None
    ended_before: Time | None = None


class CasePage(TypedDict):
    items: list[CaseSummary]
    next_cursor: NextCursor


class EventPage(TypedDict):
    items: list[Event]
    next_cursor: NextCursor


class NetData(TypedDict):
    data: dict[str, Any]


class Correction(Body):
    data: Data
    """The variables to overwrite, each as a whole. Null empties one."""


class CaseIds(Body):
    ids: Annotated[list[Text], Field(max_length=MOST_IN_BATCH)]


async def show_case(call: Call, number: int, wait_seconds: float = 0) -> Case:
    if wait_seconds:
        with call.waiting():
            await until_case_stops(call.tenant, number, wait_seconds)
    answer = await call.run(number, commands.ReadCase(), CaseView)
    renderer = await CaseDataRenderer.of(call.tenant, answer.specification_id)
    return await renderer.case(number, answer.reply)


@api.get("/cases")
async def search_cases(call: Call, asked: Annotated[CaseSearch, Query()]) -> CasePage:
    """Newest first: by the time that the search limits, and otherwise by id."""
    tenant = call.tenant
    states = (OPEN_STATES if state == "open" else (state,) for state in asked.state)
    wanted = CaseFilter(
        specifications=await asked.specifications(call),
        states=tuple({state for some in states for state in some}),
        reference=asked.reference,
        started_from=milliseconds_of(asked.started_from),
        started_before=milliseconds_of(asked.started_before),
        ended_from=milliseconds_of(asked.ended_from),
        ended_before=milliseconds_of(asked.ended_before),
    )
    page = await search.find_cases(tenant, wanted, asked.cursor, asked.limit)
    shown = [
        case_summary(row.number, await name_of(tenant, row.specification_id), row)
        for row in page.rows
    ]
    return {"items": shown, "next_cursor": page.cursor or None}


async def _steer_all(call: Call, body: CaseIds, command: AnyCommand) -> Results:
    return await each(
        call, body.ids, lambda position, one: call.run(whole_case(one), command, Done, position)
    )


@api.post("/cases/batch/suspend")
async def suspend_cases(call: Call, body: CaseIds) -> Results:
    return await _steer_all(call, body, commands.SuspendCase())


@api.post("/cases/batch/resume")
async def resume_cases(call: Call, body: CaseIds) -> Results:
    return await _steer_all(call, body, commands.ResumeCase())


@api.post("/cases/batch/cancel")
async def cancel_cases(call: Call, body: CaseIds) -> Results:
    return await _steer_all(call, body, commands.CancelCase())


@api.get("/cases/{case_id}")
async def get_case(
    call: Call,
    case_id: CaseId,
    wait_seconds: Annotated[
        float,
        Query(ge=0, le=LONGEST_WAIT_SECONDS, description="Hold the reply until it has ended."),
    ] = 0,
) -> Case:
    return await show_case(call, whole_case(case_id), wait_seconds)


async def _steer(call: Call, case_id: str, command: AnyCommand) -> CaseSummary:
    number = whole_case(case_id)
    await call.run(number, command, Done)
    row = await search.case_row(call.tenant, number)
    return case_summary(number, await name_of(call.tenant, row.specification_id), row)


@api.post("/cases/{case_id}/suspend")
async def suspend_case(call: Call, case_id: CaseId) -> CaseSummary:
    """None of its work can be started or completed until it is resumed."""
    return await _steer(call, case_id, commands.SuspendCase())


@api.post("/cases/{case_id}/resume")
async def resume_case(call: Call, case_id: CaseId) -> CaseSummary:
    return await _steer(call, case_id, commands.ResumeCase())


@api.post("/cases/{case_id}/cancel")
async def cancel_case(call: Call, case_id: CaseId) -> CaseSummary:
    return await _steer(call, case_id, commands.CancelCase())


async def _read_net(call: Call, case_id: str) -> tuple[CaseDataRenderer, Net, str, str]:
    """With the net's path and data."""
    number = case_number(case_id)
    path = case_id.removeprefix(str(number))
    answer = await call.run(number, commands.ReadCase(detail=bool(path)), CaseView)
    renderer = await CaseDataRenderer.of(call.tenant, answer.specification_id)
    if not path:
        return renderer, renderer.model.root, path, answer.reply.data
    for net in answer.reply.nets:
        if net.path == path:
            return renderer, renderer.model.nets[net.net], path, net.data
    raise Refusal(Cause.NOT_FOUND, f"Case {number} has no running net {case_id}.")


@api.get("/cases/{case_id}/data")
async def get_case_data(call: Call, case_id: NetId) -> NetData:
    renderer, net, _, document = await _read_net(call, case_id)
    return {"data": await renderer.data(net.variables, document)}


@api.patch("/cases/{case_id}/data")
async def correct_case_data(call: Call, case_id: NetId, body: Correction) -> NetData:
    """Work items that have been started keep the input that they got."""
    renderer, net, path, _ = await _read_net(call, case_id)
    with pointing_into("data"):
        document = await as_document(call.tenant, renderer.model, net.variables, net.id, body.data)
        emptied = _with_empty(document, net, body.data)
        await call.run(case_number(case_id), commands.UpdateCaseData(emptied, path), Done)
    return await get_case_data(call, case_id)


def _with_empty(document: str, net: Net, data: dict[str, Any]) -> str:
    """In a document, an optional variable that is null is left out, and would stay as it is."""
    names = [name for name, value in data.items() if value is None and net.variables[name].optional]
    if not names:
        return document
    return join_values(net.id, split_values(document)[1] | {name: f"<{name}/>" for name in names})


@api.get("/cases/{case_id}/history")
async def get_case_history(
    call: Call, case_id: CaseId, paging: Annotated[Paging, Query()]
) -> EventPage:
    """Oldest first. Each event has the version of the specification that it happened on."""
    tenant, number = call.tenant, whole_case(case_id)
    row = await search.case_row(tenant, number)
    page = await search.history(tenant, number, paging.cursor, paging.limit)
    renderers = {
        version: await CaseDataRenderer.of(tenant, version or row.specification_id)
        for version in {one.specification_id for one in page.rows}
    }
    real = (one for one in page.rows if not is_nominal_start(one.event))
    shown = [await show_event(renderers[one.specification_id], number, one) for one in real]
    return {"items": shown, "next_cursor": page.cursor or None}
