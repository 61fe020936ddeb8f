"""A model's tabs for soundness, partitions and plans."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from markupsafe import Markup

from marina.analysis.drawing import Overlay, State
from marina.core.audiences import PERSON, Kind
from marina.core.refusals import Refusal
from marina_router.portal import drawings
from marina_router.portal.descriptions import name_of, task_path
from marina_router.portal.models import Model, model_page
from marina_router.services import analyses
from marina_router.services.resourcing.organisation import Organisation

routes = APIRouter(prefix="/models/{model:int}")

_PARTITIONS_PER_PAGE = 25


@routes.get("/soundness")
async def soundness(model: Model, finding: int = 0) -> Response:
    tenant = model.context.tenant
    report = await analyses.report(tenant, model.record)
    shown = report.findings[finding % len(report.findings)] if report.findings else None
    drawing = await analyses.draw_finding(tenant, model.spec, shown) if shown else ""
    return model_page(
        model, "model_soundness.html", report=report, shown=shown, drawing=Markup(drawing)
    )


@routes.get("/partitions")
async def partitions(
    model: Model, task: Annotated[list[str], Query(default_factory=list)], after: int = 0
) -> Response:
    context, spec, start = model.context, model.spec, max(after, 0)
    net = drawings.chosen_net(context, spec)
    found, count = await analyses.list_partitions(
        context.tenant, spec, None, start, _PARTITIONS_PER_PAGE
    )
    chosen = [name for name in task if name in net.tasks]
    reason = chosen and await analyses.why_not(context.tenant, spec, net.id, chosen)
    overlay = Overlay(states=dict.fromkeys(chosen, State.HIGHLIGHTED))
    return model_page(
        model,
        "model_partitions.html",
        net=net,
        drawing=await drawings.drawing(context, spec, net, overlay),
        partitions=found,
        performer_name=partial(_performer_name, context.organisation),
        count=count,
        chosen=chosen,
        reason=reason,
        cursor=start + len(found) if start + len(found) < count else "",
    )


def _performer_name(organisation: Organisation, performer: str) -> str:
    kind, _, written = performer.partition(":")
    return name_of(organisation, Kind.ROLE if kind == "role" else PERSON, written)


@routes.get("/plan")
async def plan(model: Model, cores: int = 2) -> Response:
    context = model.context
    try:
        made, chart = await analyses.plan(context.tenant, model.record, cores, charted=True)
    except Refusal as refusal:
        return model_page(model, "model_plan.html", refusal=refusal, cores=cores)
    path = [task_path(model.spec, step) for step in made.critical_path[:200]]
    return model_page(
        model, "model_plan.html", plan=made, path=path, chart=Markup(chart), cores=cores
    )
