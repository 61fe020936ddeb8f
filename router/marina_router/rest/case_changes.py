"""Handlers that move cases to another version, and repair them."""

from msgspec.structs import replace

from marina.core import views
from marina.core.refusals import Cause, Refusal
from marina.schemas.cases import (
    CaseChange,
    CaseMigration,
    CaseRepair,
    Cases,
    MigrationBatch,
    RunningNet,
)
from marina.schemas.errors import Result, Results
from marina.web.problems import pointing_into
from marina_router.rest.batches import each
from marina_router.rest.calls import Call
from marina_router.rest.cases import number_of
from marina_router.rest.routing import Routes
from marina_router.rest.specifications import version_in_body
from marina_router.services import case_changes
from marina_router.services.cases import whole_case
from marina_router.services.representations.cases import name_of

api = Routes("Cases")


async def _version(call: Call, number: int, asked: CaseMigration | MigrationBatch) -> str:
    key = await case_changes.specification_key(call.tenant, number)
    return version_in_body(call, key, asked.version)


async def _shown(
    call: Call, number: int, specification_id: int, change: views.CaseChange, dry_run: bool
) -> CaseChange:
    return CaseChange(
        id=str(number),
        specification=await name_of(call.tenant, specification_id),
        state=change.state.value,
        dry_run=dry_run,
        possible=not change.refusal,
        refusal=change.refusal or None,
        can_finish=change.can_finish,
        can_get_stuck=change.can_get_stuck,
        warnings=change.warnings,
        cancelled=[f"{number}{item}" for item in change.cancelled],
        enabled=[f"{number}{item}" for item in change.enabled],
        nets=[RunningNet(f"{number}{n.path}", n.net, n.tokens, list(n.busy)) for n in change.nets],
    )


@api.serves(Cases.migrate)
async def migrate_case(call: Call, asked: CaseMigration) -> CaseChange:
    tenant, number = call.tenant, number_of(asked)
    target = await case_changes.target_of(tenant, number, await _version(call, number, asked))
    migration = replace(asked, version=target.version)
    with pointing_into("data"):
        answer = await case_changes.migrate(tenant, number, call.actor, migration, call.once())
    return await _shown(call, number, target.id, answer.reply, asked.dry_run)


@api.serves(Cases.migrate_many)
async def migrate_cases(call: Call, asked: MigrationBatch) -> Results:
    async def migrate(position: int, case: str | int) -> Result:
        number, once = whole_case(str(case)), call.once(position)
        migration = replace(asked, version=await _version(call, number, asked))
        answer = await case_changes.migrate(call.tenant, number, call.actor, migration, once)
        if answer.reply.refusal:
            raise Refusal(Cause.CONFLICT, answer.reply.refusal)
        return Result(True, warnings=tuple(answer.reply.warnings))

    return await each(call, asked.cases, migrate)


@api.serves(Cases.repair)
async def repair_case(call: Call, asked: CaseRepair) -> CaseChange:
    number = number_of(asked)
    answer = await case_changes.repair(call.tenant, number, call.actor, asked, call.once())
    return await _shown(call, number, answer.specification_id, answer.reply, asked.dry_run)
