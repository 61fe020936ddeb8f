"""Soundness, partitions and plans of a tenant's specifications. All of it runs in the sandbox."""

import hashlib
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection

from marina.analysis import partitions, planning, soundness
from marina.analysis.partitions import Partition
from marina.analysis.soundness import Finding, Report, Verdict
from marina.analysis.soundness.reports import undecided
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.store.analyses import known_verdicts, with_verdict, write_verdict
from marina.store.specifications import SpecificationRecord
from marina_router.routing.router import Tenant
from marina_router.services.task_times import costs_from_history

UPLOAD_SECONDS = 0.5
_GRACE_SECONDS = 2.0
_SECONDS = 20.0


async def _check(tenant: Tenant, model: Specification, seconds: float) -> Report:
    try:
        return await tenant.router.sandbox.run(
            soundness.check, model, seconds, tenant=tenant.id, seconds=seconds + _GRACE_SECONDS
        )
    except Refusal as refusal:
        return undecided(refusal.message)


async def _known(tenant: Tenant, digest: str) -> dict[int, Report]:
    stored = await tenant.read(known_verdicts, digest)
    reports = ((position, msgspec.convert(verdict, Report)) for position, verdict in stored)
    return {position: one for position, one in reports if one.verdict is not Verdict.UNDECIDED}


async def check_briefly(tenant: Tenant, document: str, models: list[Specification]) -> list[Report]:
    """Check an upload's soundness within a short time. Store the result with `keep`."""
    known = await _known(tenant, hashlib.sha256(document.encode()).hexdigest())
    return [
        known.get(position) or await _check(tenant, model, UPLOAD_SECONDS / len(models))
        for position, model in enumerate(models)
    ]


def keep(
    connection: Connection, records: Sequence[SpecificationRecord], reports: Sequence[Report]
) -> None:
    for record, report in zip(records, reports, strict=True):
        write_verdict(connection, record.id, msgspec.to_builtins(report))


async def report(
    tenant: Tenant, record: SpecificationRecord, seconds: float = soundness.SECONDS
) -> Report:
    """Get the stored soundness report, or check anew if there is none or it is undecided."""
    if known := (await _known(tenant, record.digest)).get(record.position):
        return known
    made = await _check(tenant, await tenant.model(record.id), seconds)
    await tenant.router.database.write(keep, [record], [made])
    return made


async def unsound_ids(tenant: Tenant) -> set[int]:
    """The loaded specifications that have been found unsound."""
    return await tenant.read(with_verdict, Verdict.UNSOUND.value)


async def draw_finding(tenant: Tenant, model: Specification, finding: Finding) -> str:
    return await tenant.router.sandbox.run(
        soundness.draw_finding, model, finding, tenant=tenant.id, seconds=_SECONDS
    )


def _some_partitions(
    model: Specification, max_tasks: int | None, start: int, limit: int
) -> tuple[list[Partition], int]:
    found = partitions.find_partitions(model, max_tasks)
    return found[start : start + limit], len(found)


async def list_partitions(
    tenant: Tenant, model: Specification, max_tasks: int | None, start: int, limit: int
) -> tuple[list[Partition], int]:
    """List one page of partitions, and count all of them."""
    return await tenant.router.sandbox.run(
        _some_partitions, model, max_tasks, start, limit, tenant=tenant.id, seconds=_SECONDS
    )


async def why_not(tenant: Tenant, model: Specification, net: str, tasks: list[str]) -> str | None:
    return await tenant.router.sandbox.run(
        partitions.why_not, model, net, tasks, tenant=tenant.id, seconds=_SECONDS
    )


def _plan(
    model: Specification, cores: int, costs: list[planning.Cost], charted: bool
) -> tuple[planning.Plan, str]:
    made = planning.plan(model, cores, costs)
    return made, planning.gantt(made) if charted else ""


async def plan(
    tenant: Tenant,
    record: SpecificationRecord,
    cores: int,
    costs: bytes = b"",
    charted: bool = False,
) -> tuple[planning.Plan, str]:
    """Make a plan and its Gantt chart. `costs` is a file; without one they come from history."""
    if not 1 <= cores <= planning.MOST_CORES:
        raise Refusal(Cause.INVALID, f"A plan needs 1 to {planning.MOST_CORES} cores.")
    run, model = tenant.router.sandbox.run, await tenant.model(record.id)
    if costs:
        known = await run(planning.read_costs, costs, tenant=tenant.id, seconds=_SECONDS)
    else:
        known = await costs_from_history(tenant, record.id)
    return await run(_plan, model, cores, known, charted, tenant=tenant.id, seconds=_SECONDS)
