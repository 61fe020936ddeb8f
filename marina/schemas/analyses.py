"""Analyses of a specification: soundness, partitions and plans."""

from typing import Annotated, Literal

from msgspec import Meta

from marina.schemas.fields import Data, File, Record, doc, one_of
from marina.schemas.operations import SVG, Mode, Resource, document, operation, paged
from marina.schemas.scopes import READ
from marina.schemas.specifications import OfNet, OfSpecification, OfVersion, Version


class Finding(Record, frozen=True):
    kind: Annotated[
        str, one_of(Literal["deadlock", "livelock", "work-left", "unbounded", "dead-task"])
    ]
    net: str
    message: str
    tasks: list[str]
    run: Annotated[
        list[Data],
        doc(
            "Steps, each with `action` (start, finish or pass), `net`, `task`, `takes`, `gives`,"
            " and `within`: the composite tasks from the root net down."
        ),
    ]
    shortest: bool
    repeats_from: int | None
    tokens: dict[str, int]
    busy: list[str]


class Soundness(Record, frozen=True):
    verdict: Annotated[str, one_of(Literal["sound", "unsound", "undecided"])]
    summary: str
    findings: list[Finding]
    warnings: list[str]
    markings: int


class Partition(Record, frozen=True):
    net: str
    tasks: list[str]
    entry: str
    exit: str
    before: str
    after: str
    reads: list[str]
    writes: list[str]
    performers: list[str]


class Judgement(Record, frozen=True):
    partition: bool
    reason: Annotated[str | None, doc("Why not.")]


class OfFinding(OfVersion, frozen=True):
    finding: Annotated[int, Meta(ge=0), doc("Its index in `findings`.")] = 0


class PartitionSearch(OfVersion, frozen=True):
    max_tasks: Annotated[int, Meta(ge=2)] | None = None


class TaskGroup(OfNet, frozen=True):
    tasks: Annotated[str, doc("Their ids, separated by commas.")] = ""


class Planning(OfSpecification, frozen=True):
    cores: Annotated[int, Meta(ge=1, le=1024), doc("How many a case may use.")] = 2
    version: Version = ""


class PlanningWithCosts(Planning, frozen=True):
    file: File = b""
    encoding: Annotated[str, doc("Of a CSV file that is not in Unicode.", "windows-1252")] = ""


class Analyses(Resource[Mode], scope=READ, per_model=True):
    soundness = operation(
        "GET /specifications/{specification}/soundness",
        OfVersion,
        Soundness,
        "Checks soundness. Where the upload left it undecided, this searches for some seconds.",
    )
    draw_finding = document(
        "GET /specifications/{specification}/soundness/drawing",
        OfFinding,
        SVG,
        "Draws a finding as SVG.",
    ).giving(bytes.decode)
    partitions = paged(
        "GET /specifications/{specification}/partitions",
        PartitionSearch,
        Partition,
        "Lists the groups of tasks that one person can do offline.",
    )
    judge_group = operation(
        "GET /specifications/{specification}/partitions/judgement",
        TaskGroup,
        Judgement,
        "Tells whether these tasks can run offline together.",
    )
    plan_from_history = operation(
        "GET /specifications/{specification}/plan",
        Planning,
        Data,
        "Schedules one case, in seconds. Costs are the mean durations in recent cases.",
    )
    plan_with_costs = operation(
        "POST /specifications/{specification}/plan",
        PlanningWithCosts,
        Data,
        "Schedules one case by a costs file, as `marina plan --costs` takes it.",
        read_only=True,
    )
    draw_plan = document(
        "GET /specifications/{specification}/plan/chart",
        Planning,
        SVG,
        "Draws the schedule from recent cases as a Gantt chart in SVG.",
    ).giving(bytes.decode)
