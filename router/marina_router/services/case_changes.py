"""Steers, moves and repairs a case. Its engine checks and changes it in one step."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from marina.core import commands
from marina.core.automation.messages import unique_among
from marina.core.documents import join_values, split_values
from marina.core.history import HistoryEvent
from marina.core.items import Actor
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseChange
from marina.schemas.bulk import BulkOptions
from marina.schemas.cases import CaseMigration, CaseRepair, MigrationBatch, PlainAction
from marina.store.specifications import SpecificationRecord, move_refusal
from marina.store.unique_references import reference_refusal
from marina_router.routing.router import Tenant
from marina_router.services import cases
from marina_router.services.cases import Answer, IdempotentRequest
from marina_router.services.data import Json, as_document
from marina_router.services.search import case_row
from marina_router.services.specifications import loaded, record_of
from marina_router.services.unique_references import is_partly_unique


@dataclass(slots=True, kw_only=True)
class Migration:
    """What a caller asks for. One serves any number of cases."""

    version: str = ""  # the highest that is loaded, by default
    tasks: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    data: Json | str = field(default_factory=dict)  # for the root net; text is a whole document
    subnet_data: Mapping[str, Json] = field(default_factory=dict)  # by the subnet's new id
    reason: str = ""
    dry_run: bool = False
    force: bool = False


# Each face passes on what it was asked, since these have the same names for the same options.
MoveOptions = Migration | CaseMigration | MigrationBatch | BulkOptions
RepairOptions = commands.Repair | CaseRepair | BulkOptions


def command_of(action: PlainAction) -> commands.AnyCommand:
    command: commands.AnyCommand = getattr(commands, action.command)()
    return command


async def models_of(
    tenant: Tenant, present_id: int, history: Iterable[HistoryEvent]
) -> dict[int, Specification]:
    """The versions that a case's events happened on, by their `specification_id`."""
    ids = {0, *(one.specification_id for one in history)}
    return {one: await tenant.model(one or present_id) for one in ids}


async def specification_key(tenant: Tenant, number: int) -> str:
    """Gives the id that all versions of the case's specification share."""
    place = tenant.known_place(number) or await cases.locate(tenant, number)
    return (await record_of(tenant, place.specification_id)).key


async def target_of(tenant: Tenant, number: int, version: str) -> SpecificationRecord:
    return loaded(tenant, await specification_key(tenant, number), version)


async def migrate(
    tenant: Tenant,
    number: int,
    actor: Actor,
    asked: MoveOptions,
    once: IdempotentRequest | None = None,
) -> Answer[CaseChange]:
    """A dry run does not raise for a case that cannot move: its reply has the `refusal`."""
    target = await target_of(tenant, number, asked.version)
    command = commands.Migrate(
        target.id,
        dict(asked.tasks),
        dict(asked.variables),
        await _documents(tenant, await tenant.model(target.id), asked),
        asked.reason,
        asked.dry_run,
        asked.force,
    )
    if asked.dry_run:
        answer = await cases.run(tenant, number, actor, command, CaseChange)
        moves = not answer.reply.refusal and answer.specification_id != target.id
        if moves and (refusal := await _admission_refusal(tenant, number, target.id)):
            answer.reply.refusal = refusal.message
        return answer
    if await is_partly_unique(tenant, target.id):
        moves = (await case_row(tenant, number)).specification_id != target.id
        if moves and (refusal := await _admission_refusal(tenant, number, target.id)):
            raise refusal
    return await cases.run(tenant, number, actor, command, CaseChange, once)


async def _admission_refusal(tenant: Tenant, number: int, target_id: int) -> Refusal | None:
    """Gives what the commit of a move would be refused for, which a dry run never gets to."""
    model = await tenant.model(target_id)
    if refusal := await tenant.read(move_refusal, target_id):
        return refusal
    if not unique_among(model):
        return None
    reference = (await case_row(tenant, number)).reference
    return await tenant.read(reference_refusal, number, model, reference)


async def _documents(tenant: Tenant, model: Specification, asked: MoveOptions) -> dict[str, str]:
    documents = {}
    given: dict[str, Json | str] = {**asked.subnet_data, model.root.id: asked.data}
    for name, data in given.items():
        if (net := model.nets.get(name)) is None:
            raise Refusal(Cause.INVALID, f"{model.uri} version {model.version} has no net {name}.")
        if isinstance(data, str):
            documents[name] = data
        elif data:
            filled = {variable: value for variable, value in data.items() if value is not None}
            document = await as_document(tenant, model, net.variables, name, filled)
            emptied = {one: f"<{one}/>" for one in data.keys() - filled.keys()}
            if unknown := emptied.keys() - net.variables.keys():
                raise Refusal(Cause.INVALID, f"{name} has no variable {min(unknown)}.")
            documents[name] = join_values(name, split_values(document)[1] | emptied)
    return documents


async def repair(
    tenant: Tenant,
    number: int,
    actor: Actor,
    asked: RepairOptions,
    once: IdempotentRequest | None = None,
) -> Answer[CaseChange]:
    """A task may have the id of a running net in front, as a work item has: `7.1:Check`."""

    def within_case(name: str) -> str:
        net, colon, task = name.strip().rpartition(":")
        if colon and cases.case_number(net) != number:
            raise Refusal(Cause.INVALID, f"{name} is not in case {number}.")
        return f"{net.removeprefix(str(number))}{colon}{task}"

    local = commands.Repair(
        tuple(map(within_case, asked.cancel)),
        tuple(map(within_case, asked.enable)),
        within_case(asked.back_to),
        asked.reason,
        asked.dry_run,
        asked.force,
    )
    return await cases.run(
        tenant, number, actor, local, CaseChange, None if asked.dry_run else once
    )
