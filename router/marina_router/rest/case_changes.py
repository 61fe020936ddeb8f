"""Handlers that move cases to another version, and repair them."""

from marina.core import commands, views
from marina.core.refusals import Cause, Refusal
from marina.schemas.cases import (
    CaseChange,
    CaseMigration,
    CaseRepair,
    Cases,
    MigrationBatch,
    RunningNet,
)
from marina.schemas.errors import Results
from marina.web.problems import pointing_into
from marina_router.rest.batches import each
from marina_router.rest.calls import Call
from marina_router.rest.cases import number_of
from marina_router.rest.routing import Routes
from marina_router.rest.specifications import version_in_body
from marina_router.services import case_changes
from marina_router.services.case_changes import Migration
from marina_router.services.cases import whole_case
from marina_router.services.representations.cases import name_of

api = Routes("Cases")


async def _migration(call: Call, number: int, asked: CaseMigration | MigrationBatch) -> Migration:
    key = await case_changes.specification_key(call.tenant, number)
    return Migration(
        version=version_in_body(call, key, asked.version),
        tasks=asked.tasks,
        variables=asked.variables,
        data=asked.data,
        subnet_data=asked.subnet_data,
        reason=asked.reason,
        dry_run=asked.dry_run,
        force=asked.force,
    )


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
    migration = await _migration(call, number, asked)
    target = await case_changes.target_of(tenant, number, migration.version)
    migration.version = target.version
    with pointing_into("data"):
        answer = await case_changes.migrate(tenant, number, call.actor, migration, call.once())
    return await _shown(call, number, target.id, answer.reply, asked.dry_run)


@api.serves(Cases.migrate_many)
async def migrate_cases(call: Call, asked: MigrationBatch) -> Results:
    async def migrate(position: int, case: str | int) -> None:
        number, once = whole_case(str(case)), call.once(position)
        migration = await _migration(call, number, asked)
        answer = await case_changes.migrate(call.tenant, number, call.actor, migration, once)
        if answer.reply.refusal:
            raise Refusal(Cause.CONFLICT, answer.reply.refusal)

    return await each(call, asked.cases, migrate)


@api.serves(Cases.repair)
async def repair_case(call: Call, asked: CaseRepair) -> CaseChange:
    number = number_of(asked)
    command = commands.Repair(
        tuple(asked.cancel),
        tuple(asked.enable),
        asked.back_to,
        asked.reason,
        asked.dry_run,
        asked.force,
    )
    answer = await case_changes.repair(call.tenant, number, call.actor, command, call.once())
    return await _shown(call, number, answer.specification_id, answer.reply, asked.dry_run)
