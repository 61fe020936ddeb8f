"""Handlers for soundness, partitions and plans."""

from typing import TypeVar

import msgspec
from fastapi import Response

from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import to_unicode
from marina.schemas.analyses import (
    Analyses,
    Judgement,
    OfFinding,
    Partition,
    PartitionSearch,
    Planning,
    PlanningWithCosts,
    Soundness,
    TaskGroup,
)
from marina.schemas.fields import Data, Page
from marina.schemas.specifications import OfVersion
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.rest.specifications import loaded, loaded_model
from marina_router.services import analyses, search

Public = TypeVar("Public")

api = Routes("Analyses")


def as_public(result: object, kind: type[Public]) -> Public:
    """Converts a result of `marina.analysis` to the public type with the same members."""
    return msgspec.convert(msgspec.to_builtins(result), kind)


@api.serves(Analyses.soundness)
async def check_soundness(call: Call, asked: OfVersion) -> Soundness:
    return as_public(await analyses.report(call.tenant, loaded(call, asked)), Soundness)


@api.serves(Analyses.draw_finding)
async def draw_finding(call: Call, asked: OfFinding) -> Response:
    record = loaded(call, asked)
    findings = (await analyses.report(call.tenant, record)).findings
    if asked.finding >= len(findings):
        raise Refusal(Cause.NOT_FOUND, f"{record} has {len(findings)} findings.")
    model = await call.tenant.model(record.id)
    return call.document(await analyses.draw_finding(call.tenant, model, findings[asked.finding]))


@api.serves(Analyses.partitions)
async def list_partitions(call: Call, asked: PartitionSearch) -> Page[Partition]:
    model, limit = await loaded_model(call, asked), call.paging.limit
    start = (search.position_of(call.paging.cursor) or (0, 0))[0]
    found, _ = await analyses.list_partitions(call.tenant, model, asked.max_tasks, start, limit + 1)
    page = search.page_of(list(enumerate(found, start + 1)), limit, lambda row: (row[0], 0))
    return Page([as_public(one, Partition) for _, one in page.rows], page.cursor or None)


@api.serves(Analyses.judge_group)
async def judge_group(call: Call, asked: TaskGroup) -> Judgement:
    model, tasks = await loaded_model(call, asked), asked.tasks.replace(",", " ").split()
    reason = await analyses.why_not(call.tenant, model, asked.net or model.root.id, tasks)
    return Judgement(reason is None, reason)


@api.serves(Analyses.plan_from_history)
async def plan_from_history(call: Call, asked: Planning) -> Data:
    plan, _ = await analyses.plan(call.tenant, loaded(call, asked), asked.cores, b"", False)
    return as_public(plan, Data)


@api.serves(Analyses.plan_with_costs)
async def plan_with_costs(call: Call, asked: PlanningWithCosts) -> Data:
    costs = to_unicode(await call.body(), asked.encoding)
    plan, _ = await analyses.plan(call.tenant, loaded(call, asked), asked.cores, costs, False)
    return as_public(plan, Data)


@api.serves(Analyses.draw_plan)
async def chart_plan(call: Call, asked: Planning) -> Response:
    _, chart = await analyses.plan(call.tenant, loaded(call, asked), asked.cores, b"", True)
    return call.document(chart)
