"""Handlers that find, show and steer cases."""

from fastapi import Response

from marina.core import commands
from marina.core.commands import AnyCommand
from marina.core.documents import join_values, split_values
from marina.core.history import is_nominal_start
from marina.core.model import Net
from marina.core.refusals import Cause, Refusal
from marina.core.search_terms import parse_content
from marina.core.times import milliseconds_of
from marina.core.views import CaseView, Done
from marina.schemas.cases import (
    PLAIN_ACTIONS,
    Cancellation,
    CancellationBatch,
    Case,
    CaseRead,
    Cases,
    CaseSearch,
    CaseSummary,
    Correction,
    NetData,
    OfCase,
    OfCases,
    OfRunningNet,
    PlainAction,
    RelatedCase,
    RelatedCases,
    RelatedSearch,
)
from marina.schemas.errors import Results
from marina.schemas.events import Event
from marina.schemas.fields import Data, Page
from marina.web.problems import pointing_into
from marina_router.rest.batches import each
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import search
from marina_router.services.case_changes import command_of
from marina_router.services.cases import case_number, whole_case
from marina_router.services.data import as_document
from marina_router.services.long_polls import until_case_stops
from marina_router.services.related_cases import related_cases_of
from marina_router.services.representations.cases import CaseDataRenderer, case_summary
from marina_router.services.representations.events import show_event
from marina_router.services.search import OPEN_STATES, CaseFilter

api = Routes("Cases")


def number_of(asked: OfCase) -> int:
    return whole_case(str(asked.case))


async def show_case(call: Call, number: int, wait_seconds: float = 0) -> Case:
    if wait_seconds:
        with call.waiting():
            await until_case_stops(call.tenant, number, wait_seconds)
    answer = await call.run(number, commands.ReadCase(), CaseView)
    renderer = await CaseDataRenderer.of(call.tenant, answer.specification_id)
    return await renderer.case(number, answer.reply)


async def case_filter(call: Call, asked: CaseSearch) -> CaseFilter:
    tenant = call.tenant
    states = (OPEN_STATES if state == "open" else (state,) for state in asked.state)
    return CaseFilter(
        specifications=await search.specification_filter(
            tenant, asked.specification, asked.version
        ),
        states=tuple({state for some in states for state in some}),
        reference=asked.reference,
        started_from=milliseconds_of(asked.started_from),
        started_before=milliseconds_of(asked.started_before),
        ended_from=milliseconds_of(asked.ended_from),
        ended_before=milliseconds_of(asked.ended_before),
        overdue=asked.overdue,
        content=parse_content(asked.q, asked.where),
    )


@api.serves(Cases.search)
async def search_cases(call: Call, asked: CaseSearch) -> Page[CaseSummary]:
    tenant, wanted = call.tenant, await case_filter(call, asked)
    page = await search.find_cases(tenant, wanted, call.paging.cursor, call.paging.limit)
    return Page([await case_summary(tenant, row) for row in page.rows], page.cursor or None)


@api.serves(Cases.get)
async def get_case(call: Call, asked: CaseRead) -> Case:
    return await show_case(call, number_of(asked), asked.wait_seconds)


async def _steer(call: Call, asked: OfCase, command: AnyCommand) -> CaseSummary:
    number = number_of(asked)
    await call.run(number, command, Done)
    return await case_summary(call.tenant, await search.case_row(call.tenant, number))


async def _steer_all(call: Call, asked: OfCases, command: AnyCommand) -> Results:
    return await each(
        call, asked.cases, lambda at, case: call.run(whole_case(str(case)), command, Done, at)
    )


def _serve_plain(name: str, action: PlainAction) -> None:
    async def on_one(call: Call, asked: OfCase) -> CaseSummary:
        return await _steer(call, asked, command_of(action))

    async def on_many(call: Call, asked: OfCases) -> Results:
        return await _steer_all(call, asked, command_of(action))

    on_one.__name__, on_many.__name__ = f"{name}_case", f"{name}_cases"  # their ids in OpenAPI
    api.serves(action.on_one)(on_one)
    api.serves(action.on_many)(on_many)


for name, action in PLAIN_ACTIONS.items():
    _serve_plain(name, action)


@api.serves(Cases.cancel)
async def cancel_case(call: Call, asked: Cancellation) -> CaseSummary:
    return await _steer(call, asked, commands.CancelCase(asked.reason))


@api.serves(Cases.cancel_many)
async def cancel_cases(call: Call, asked: CancellationBatch) -> Results:
    return await _steer_all(call, asked, commands.CancelCase(asked.reason))


async def _read_net(call: Call, net_id: str) -> tuple[CaseDataRenderer, Net, str, str]:
    """Finds a running net, with its path and its data."""
    number = case_number(net_id)
    path = net_id.removeprefix(str(number))
    answer = await call.run(number, commands.ReadCase(detail=bool(path)), CaseView)
    renderer = await CaseDataRenderer.of(call.tenant, answer.specification_id)
    if not path:
        return renderer, renderer.model.root, path, answer.reply.data
    for net in answer.reply.nets:
        if net.path == path:
            return renderer, renderer.model.nets[net.net], path, net.data
    raise Refusal(Cause.NOT_FOUND, f"Case {number} has no running net {net_id}.")


@api.serves(Cases.data)
async def get_case_data(call: Call, asked: OfRunningNet) -> NetData:
    renderer, net, _, document = await _read_net(call, str(asked.net))
    return NetData(await renderer.data(net.variables, document))


@api.serves(Cases.correct)
async def correct_case_data(call: Call, asked: Correction) -> NetData | Response:
    renderer, net, path, _ = await _read_net(call, str(asked.net))
    with pointing_into("data"):
        document = await as_document(call.tenant, renderer.model, net.variables, net.id, asked.data)
        command = commands.UpdateCaseData(_with_empty(document, net, asked.data), path)
        await call.run(case_number(str(asked.net)), command, Done)
    return await get_case_data(call, asked)


def _with_empty(document: str, net: Net, data: Data) -> str:
    """Adds an empty element for each optional variable that is null, which would else stay."""
    names = [name for name, value in data.items() if value is None and net.variables[name].optional]
    if not names:
        return document
    return join_values(net.id, split_values(document)[1] | {name: f"<{name}/>" for name in names})


@api.serves(Cases.history)
async def get_case_history(call: Call, asked: OfCase) -> Page[Event]:
    tenant, number = call.tenant, number_of(asked)
    row = await search.case_row(tenant, number)
    await search.require_history(tenant, number)
    page = await search.history(tenant, number, call.paging.cursor, call.paging.limit)
    renderers = {
        version: await CaseDataRenderer.of(tenant, version or row.specification_id)
        for version in {one.specification_id for one in page.rows}
    }
    real = (one for one in page.rows if not is_nominal_start(one.event))
    shown = [await show_event(renderers[one.specification_id], number, one) for one in real]
    return Page(shown, page.cursor or None)


@api.serves(Cases.find_related)
async def list_related_cases(call: Call, asked: RelatedSearch) -> RelatedCases:
    found = await related_cases_of(call.tenant, number_of(asked), asked.limit + 1)
    shown = [
        RelatedCase(one.relation, one.item, await case_summary(call.tenant, one.case))
        for one in found[: asked.limit]
    ]
    return RelatedCases(shown, more=len(found) > asked.limit)
