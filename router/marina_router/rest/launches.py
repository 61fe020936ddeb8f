"""Routes that launch cases."""

from typing import Annotated

from pydantic import Field

from marina.core.commands import Launch
from marina.core.datatypes import from_text_cells
from marina.core.model import Specification
from marina.core.refusals import Refusal
from marina.runtime.memory import initial_bytes
from marina.web.json_encoding import milliseconds_of
from marina.web.problems import pointing_into, refusal_at
from marina_router.rest.batches import Results, each
from marina_router.rest.calls import Call
from marina_router.rest.cases import show_case
from marina_router.rest.fields import (
    MOST_IN_BATCH,
    Body,
    Data,
    Name,
    Text,
    Time,
    VersionMember,
    Wait,
    version_in,
)
from marina_router.rest.resources import Case
from marina_router.rest.routing import launches, only_reads, routes
from marina_router.routing.memory import reply_hold
from marina_router.services import specifications
from marina_router.services.cases import REFERENCE_LENGTH
from marina_router.services.data import as_document
from marina_router.services.launches import check_launch

api = routes("Cases")


class OfSpecification(Body):
    specification: Annotated[Name, Field(examples=["hello"])]
    """Its `id` or `uri`."""
    version: VersionMember = ""
    """The highest that is loaded, by default."""


class NewCase(Body):
    data: Annotated[Data | None, Field(examples=[{"applicant": "Ada", "cost": 120}])] = {}  # noqa: RUF012
    """The input parameters. With null, none is checked, as in a YAWL launch without data."""
    reference: Annotated[Text, Field(max_length=REFERENCE_LENGTH)] = ""
    """Your own name for the case, to search by."""
    start_at: Time | None = None
    """Puts off the start."""


class CaseLaunch(NewCase, OfSpecification):
    wait_seconds: Wait = 0
    """Hold the reply until the case has ended, for this long at most."""


class NewCaseInBatch(NewCase):
    cells: dict[str, str] | None = None
    """In place of `data`: a spreadsheet's row, with columns such as `applicant.born`."""


class LaunchBatch(OfSpecification):
    cases: Annotated[list[NewCaseInBatch], Field(max_length=MOST_IN_BATCH)]


async def _model(call: Call, body: OfSpecification) -> tuple[int, Specification]:
    try:
        version = version_in(call.tenant, body.specification, body.version)
        record = specifications.loaded(call.tenant, body.specification, version)
    except Refusal as refusal:
        raise refusal_at("specification", refusal.message, refusal.cause) from None
    return record.id, await call.tenant.model(record.id)


async def _command(call: Call, model: Specification, case: NewCase) -> Launch:
    root, document = model.root, None
    if isinstance(case, NewCaseInBatch) and case.cells is not None:
        if case.data:
            raise refusal_at("cells", "Give either data or cells.")
        document = from_text_cells(model, root.inputs, root.id, case.cells)
    elif case.data is not None:
        tenant = call.tenant
        document = await as_document(tenant, model, root.inputs, root.id, case.data)
    return Launch(document, case.reference, start_at=milliseconds_of(case.start_at))


async def _launch(
    call: Call, specification_id: int, model: Specification, case: NewCase, position: int = 0
) -> int:
    with pointing_into("data"):
        return await call.launch(specification_id, await _command(call, model, case), position)


@api.post("/cases", status_code=201)
@launches(lambda _: 1)
async def launch_case(call: Call, body: CaseLaunch) -> Case:
    number = await call.launched() or await _launch(call, *await _model(call, body), body)
    return await show_case(call, number, body.wait_seconds)


@api.post("/cases/batch/launch")
@launches(lambda body: len(body.cases))
async def launch_cases(call: Call, body: LaunchBatch) -> Results:
    """Each case is launched or refused by itself."""
    specification_id, model = await _model(call, body)

    async def launch(position: int, case: NewCase) -> str:
        earlier = await call.launched(position)
        return str(earlier or await _launch(call, specification_id, model, case, position))

    return await each(call, body.cases, launch)


@api.post("/cases/batch/check")
@only_reads
async def check_launches(call: Call, body: LaunchBatch) -> Results:
    """Tells which launches would be refused for their data, and launches none."""
    _, model = await _model(call, body)

    async def check(_: int, case: NewCase) -> None:
        await reply_hold(call.tenant.traffic.shares).take(initial_bytes(model))
        with pointing_into("data"):
            command = await _command(call, model, case)
            await check_launch(call.tenant, model, call.actor, command)

    return await each(call, body.cases, check)
