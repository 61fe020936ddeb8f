"""Routes for soundness, partitions and plans."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from marina.analysis.planning import MOST_CORES
from marina.core.refusals import Cause, Refusal
from marina_router.rest.calls import Call
from marina_router.rest.fields import Paging
from marina_router.rest.resources import NextCursor
from marina_router.rest.routing import only_reads, routes
from marina_router.rest.specifications import INERT, Named, Version, loaded, media
from marina_router.services import analyses, search

api = routes("Analyses")

Cores = Annotated[int, Query(ge=1, le=MOST_CORES, description="How many a case may use.")]
_COSTS: dict[str, Any] = {
    "requestBody": {"content": {"text/csv": {}, "application/json": {"schema": {}}}}
}


class Step(TypedDict):
    action: Literal["start", "finish", "pass"]
    net: str
    task: str
    within: Annotated[list[str], Field(description="Composite tasks, from the root net down.")]
    takes: list[str]
    gives: list[str]


class Finding(TypedDict):
    kind: Literal["deadlock", "livelock", "work-left", "unbounded", "dead-task"]
    net: str
    message: str
    tasks: list[str]
    run: list[Step]
    shortest: bool
    repeats_from: int | None
    tokens: dict[str, int]
    busy: list[str]


class Report(TypedDict):
    verdict: Literal["sound", "unsound", "undecided"]
    summary: str
    findings: list[Finding]
    warnings: list[str]
    markings: int


class Partition(TypedDict):
    net: str
    tasks: list[str]
    entry: str
    exit: str
    before: str
    after: str
    reads: list[str]
    writes: list[str]
    performers: list[str]


class PartitionPage(TypedDict):
    items: list[Partition]
    next_cursor: NextCursor


class PartitionQuery(Paging):
    version: str = ""
    max_tasks: Annotated[int | None, Field(ge=2)] = None


class Judgement(TypedDict):
    partition: bool
    reason: Annotated[str | None, Field(description="Why not.")]


def plain(value: object) -> Any:
    return msgspec.to_builtins(value)


def picture(svg: str) -> Response:
    return Response(svg, headers=INERT, media_type="image/svg+xml")


@api.get("/specifications/{specification}/soundness")
async def check_soundness(call: Call, specification: Named, version: Version = "") -> Report:
    """Where the upload left it undecided, this searches for some seconds."""
    record = loaded(call, specification, version)
    report: Report = plain(await analyses.report(call.tenant, record))
    return report


@api.get("/specifications/{specification}/soundness/drawing", **media("image/svg+xml"))
async def draw_finding(
    call: Call,
    specification: Named,
    version: Version = "",
    finding: Annotated[int, Query(ge=0, description="Its index in `findings`.")] = 0,
) -> Response:
    tenant, record = call.tenant, loaded(call, specification, version)
    findings = (await analyses.report(tenant, record)).findings
    if finding >= len(findings):
        raise Refusal(Cause.NOT_FOUND, f"{record} has {len(findings)} findings.")
    model = await tenant.model(record.id)
    return picture(await analyses.draw_finding(tenant, model, findings[finding]))


@api.get("/specifications/{specification}/partitions")
async def list_partitions(
    call: Call, specification: Named, query: Annotated[PartitionQuery, Query()]
) -> PartitionPage:
    """The groups of tasks that one person can do offline."""
    model = await call.tenant.model(loaded(call, specification, query.version).id)
    start = (search.position_of(query.cursor) or (0, 0))[0]
    found, _ = await analyses.list_partitions(
        call.tenant, model, query.max_tasks, start, query.limit + 1
    )
    page = search.page_of(list(enumerate(found, start + 1)), query.limit, lambda row: (row[0], 0))
    return {"items": [plain(one) for _, one in page.rows], "next_cursor": page.cursor or None}


@api.get("/specifications/{specification}/partitions/judgement")
async def judge_group(
    call: Call,
    specification: Named,
    tasks: Annotated[str, Query(description="Their ids, separated by commas.")] = "",
    net: Annotated[str, Query(description="The root net, by default.")] = "",
    version: Version = "",
) -> Judgement:
    """Whether these tasks can run offline together."""
    model = await call.tenant.model(loaded(call, specification, version).id)
    names = tasks.replace(",", " ").split()
    reason = await analyses.why_not(call.tenant, model, net or model.root.id, names)
    return {"partition": reason is None, "reason": reason}


async def _planned(
    call: Call, name: str, version: str, cores: int, costs: bytes, chart: bool
) -> Any:
    record = loaded(call, name, version)
    made, gantt = await analyses.plan(call.tenant, record, cores, costs, chart)
    return picture(gantt) if chart else plain(made)


@api.get("/specifications/{specification}/plan")
async def plan_from_history(
    call: Call, specification: Named, cores: Cores = 2, version: Version = ""
) -> dict[str, Any]:
    """A schedule for one case, in seconds. Costs are the mean durations in recent cases."""
    made: dict[str, Any] = await _planned(call, specification, version, cores, b"", False)
    return made


@api.get("/specifications/{specification}/plan/chart", **media("image/svg+xml"))
async def chart_plan(
    call: Call, specification: Named, cores: Cores = 2, version: Version = ""
) -> Response:
    """That schedule as a Gantt chart."""
    chart: Response = await _planned(call, specification, version, cores, b"", True)
    return chart


@api.post("/specifications/{specification}/plan", openapi_extra=_COSTS)
@only_reads
async def plan_with_costs(
    call: Call, specification: Named, cores: Cores = 2, version: Version = ""
) -> dict[str, Any]:
    """The body is a costs file, as `marina plan --costs` takes it."""
    costs = await call.body()
    made: dict[str, Any] = await _planned(call, specification, version, cores, costs, False)
    return made
