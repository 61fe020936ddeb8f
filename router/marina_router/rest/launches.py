"""Handlers that launch cases."""

from msgspec.structs import replace

from marina.core.commands import Launch
from marina.core.datatypes import from_text_cells
from marina.core.model import Specification
from marina.core.refusals import Refusal
from marina.core.times import milliseconds_of
from marina.core.views import CaseView
from marina.runtime.memory import initial_bytes
from marina.schemas.cases import Case, CaseLaunch, Cases, LaunchBatch, NewCase
from marina.schemas.errors import Results
from marina.web.problems import pointing_into, refusal_at
from marina_router.rest.batches import each
from marina_router.rest.calls import Call
from marina_router.rest.cases import show_case
from marina_router.rest.routing import Routes
from marina_router.rest.specifications import version_in_body
from marina_router.routing.memory import reply_hold
from marina_router.services import cases, specifications
from marina_router.services.data import as_document
from marina_router.services.launches import check_launch
from marina_router.services.records import AnsweredStep
from marina_router.services.representations.cases import CaseDataRenderer

api = Routes("Cases")


async def _model(call: Call, asked: CaseLaunch | LaunchBatch) -> tuple[int, Specification]:
    version = version_in_body(call, asked.specification, asked.version)
    try:
        record = specifications.loaded(call.tenant, asked.specification, version)
    except Refusal as refusal:
        raise refusal_at("specification", refusal.message, refusal.cause) from None
    return record.id, await call.tenant.model(record.id)


async def _command(call: Call, model: Specification, case: CaseLaunch | NewCase) -> Launch:
    root, document = model.root, None
    if isinstance(case, NewCase) and case.cells is not None:
        if case.data:
            raise refusal_at("cells", "Give either data or cells.")
        document = from_text_cells(model, root.inputs, root.id, case.cells)
    elif case.data is not None:
        document = await as_document(call.tenant, model, root.inputs, root.id, case.data)
    return Launch(document, case.reference, start_at=milliseconds_of(case.start_at))


async def _launch(
    call: Call,
    specification_id: int,
    model: Specification,
    case: CaseLaunch | NewCase,
    position: int = 0,
) -> int:
    with pointing_into("data"):
        return await call.launch(specification_id, await _command(call, model, case), position)


async def _case_from(call: Call, step: AnsweredStep) -> Case:
    assert isinstance(step.reply, CaseView)
    renderer = await CaseDataRenderer.of(call.tenant, step.specification_id)
    return await renderer.case(step.number, step.reply, step.at)


async def _launch_with_key(call: Call, asked: CaseLaunch, once: cases.IdempotentRequest) -> Case:
    if asked.wait_seconds:
        raise cases.NeedsClaim
    specification_id, model = await _model(call, asked)
    with pointing_into("data"):
        command = replace(await _command(call, model, asked), with_view=True)
        launch = (call.tenant, specification_id, call.actor, command, once)
        number, view = await cases.launch_with_key(*launch)
    return await (await CaseDataRenderer.of(call.tenant, specification_id)).case(number, view)


@api.serves(Cases.launch, launches=lambda _: 1, from_step=_case_from)
async def launch_case(call: Call, asked: CaseLaunch) -> Case:
    if call.with_key:
        return await _launch_with_key(call, asked, call.with_key)
    number = await call.launched() or await _launch(call, *await _model(call, asked), asked)
    return await show_case(call, number, asked.wait_seconds)


@api.serves(Cases.launch_many, launches=lambda asked: len([*asked.cases]))
async def launch_cases(call: Call, asked: LaunchBatch) -> Results:
    specification_id, model = await _model(call, asked)

    async def launch(position: int, case: NewCase) -> str:
        earlier = await call.launched(position)
        return str(earlier or await _launch(call, specification_id, model, case, position))

    return await each(call, asked.cases, launch)


@api.serves(Cases.check)
async def check_launches(call: Call, asked: LaunchBatch) -> Results:
    _, model = await _model(call, asked)

    async def check(_: int, case: NewCase) -> None:
        await reply_hold(call.tenant.traffic.shares).take(initial_bytes(model))
        with pointing_into("data"):
            await check_launch(call.tenant, model, call.actor, await _command(call, model, case))

    return await each(call, asked.cases, check)
