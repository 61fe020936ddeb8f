"""All that the editor shows beside a text: its faults, its drawing, and one pane."""

from dataclasses import replace
from typing import Any

from fastapi import Response
from starlette.datastructures import FormData

from marina.analysis.drawing import Overlay, State
from marina.analysis.editing.changes import Changes
from marina.analysis.editing.outline import Outline
from marina.core.model import Gateway, Net, Specification
from marina.core.refusals import Cause, Fault, Refusal
from marina.web.pages import text_of
from marina_router.portal import drawings
from marina_router.portal.editor.forms import answers_to
from marina_router.portal.editor.trial import trial_pane
from marina_router.portal.request_context import RequestContext
from marina_router.services import analyses
from marina_router.services.editing import drafts, publishing

_TEMPLATE = "editor_preview.html"


async def render_preview(context: RequestContext, form: FormData) -> Response:
    tenant = context.tenant
    try:
        text = drafts.checked_text(text_of(form, "text"))
        outline = await publishing.read(tenant, text)
    except Refusal as refusal:
        if refusal.cause not in (Cause.INVALID, Cause.LIMIT):
            raise
        return context.page(_TEMPLATE, faults=refusal.faults or [Fault(refusal.message)])
    specs, pane = outline.specifications, text_of(form, "pane")
    nets = {f"{n} {net.id}": (spec, net) for n, spec in enumerate(specs) for net in _nets(spec)}
    net_key = text_of(form, "net") if text_of(form, "net") in nets else next(iter(nets))
    spec, net = nets[net_key]
    lines = {task: outline.lines.get((spec.uri, net.id, task)) for task in net.tasks}
    values: dict[str, Any] = {"reports": None, "publication": None}
    if "checked" not in form:  # the script says so while the text stays the same
        reports = await analyses.check_briefly(tenant, text, specs)
        values["reports"] = list(zip(specs, reports, strict=True))
    if "checked" not in form or pane == "changes":
        values["publication"] = await publishing.publication_of(tenant, text, specs)
    if pane == "trial":
        values |= await trial_pane(context, form, specs, specs.index(spec))
        state = values["state"]
        overlay = drawings.progress(net, state.view, state.history)
    elif pane == "changes":
        overlay = _changed(lines, values["publication"].changes)
    else:
        values |= await _form_pane(context, form, spec, net)
        overlay = Overlay()
    links = {task: f"#line-{span[0]}" for task, span in lines.items() if span}
    return context.page(
        _TEMPLATE,
        faults=[],
        pane=pane,
        spec=spec,
        net=net,
        nets=nets,
        net_key=net_key,
        lines=outline.lines,
        spans=_spans(outline),
        based_on=text_of(form, "based_on"),
        drawing=await drawings.drawing(context, spec, net, replace(overlay, links=links)),
        **values,
    )


def _nets(spec: Specification) -> list[Net]:
    return sorted(spec.nets.values(), key=lambda net: net is not spec.root)


def _spans(outline: Outline) -> list[dict[str, object]]:
    position = {spec.uri: n for n, spec in enumerate(outline.specifications)}
    return [
        {"net": f"{position[uri]} {net}", "task": task, "first": first, "last": last}
        for (uri, net, task), (first, last) in outline.lines.items()
    ]


def _changed(lines: dict[str, tuple[int, int] | None], changes: Changes | None) -> Overlay:
    hunks = changes.hunks if changes else []
    added = {line.number for hunk in hunks for line in hunk if line.kind == "added"}
    spans = ((task, range(span[0], span[1] + 1)) for task, span in lines.items() if span)
    return Overlay(states={t: State.HIGHLIGHTED for t, span in spans if not added.isdisjoint(span)})


async def _form_pane(
    context: RequestContext, form: FormData, spec: Specification, net: Net
) -> dict[str, Any]:
    """The form of the chosen task, or else the one that launches a case."""
    task = net.tasks.get(text_of(form, "task"))
    owner = spec.parameters_of(task) if task else spec.root
    key = f"form {net.id} {task.id if task else ''}"
    answers = await answers_to(key, form)
    if task is None:
        shown = await context.form(spec, owner, {}, owner.inputs, None, answers)
    elif isinstance(owner, Gateway) and not owner.automated:
        shown = await context.form(spec, owner, owner.inputs, owner.outputs, None, answers)
    else:
        shown = None
    checked = bool(answers and answers.action)
    return {"task": task, "owner": owner, "form": shown, "form_key": key, "was_checked": checked}
