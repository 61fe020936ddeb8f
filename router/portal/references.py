"""The pages on which a tenant configures a reference model."""

from typing import Any

import msgspec
from fastapi import APIRouter, Response
from markupsafe import Markup
from starlette.datastructures import FormData

from router.operations import references
from router.operations.references import OpenedReference
from router.pages import merge, seen_in, text_of
from router.portal import drawings
from router.portal.visits import Administrator, Visit, title_of
from store.references import list_references, read_choices
from workflow import configuring
from workflow.configuring import Choices, Options
from workflow.drawing import Overlay, State
from workflow.refusals import Cause, Refusal

routes = APIRouter(prefix="/references")

_BOUNDS = ("minimum", "maximum", "threshold")


@routes.get("")
async def reference_models(visit: Administrator) -> Response:
    return visit.page(
        "references.html",
        references=await visit.router.read(list_references),
        configured=await visit.router.read(read_choices, visit.tenant.id),
    )


@routes.get("/{name}")
async def reference_model(visit: Administrator, name: str) -> Response:
    opened = await references.open_reference(visit.router, visit.tenant, name)
    return await _page(visit, opened, opened.saved or {})


@routes.post("/{name}")
async def configure(visit: Administrator, name: str) -> Response:
    router, tenant, form = visit.router, visit.tenant, await visit.posted()
    opened = await references.open_reference(router, tenant, name)
    if text_of(form, "published") != str(opened.record.published_at):
        return visit.redirect(f"/references/{name}", error="This model has just been replaced.")
    given = _entered(form, references.options(opened, {}))
    seen, saved = seen_in(form), opened.saved or {}
    if "adopt" not in form:
        return await _page(visit, opened, given, seen=seen)
    try:
        merged = merge(seen, msgspec.to_builtins(configuring.read_choices(given)), saved)
        given, seen = {task: choice for task, choice in merged.values.items() if choice}, saved
        merged.check({}, lambda choice: "configured otherwise" if choice else "not configured")
        choices = configuring.read_choices(given)
        made = await references.prepare(router, tenant, opened, choices)
        record = await router.change(tenant, references.adopt, name, choices, made)
    except Refusal as refusal:
        return await _page(visit, opened, given, refusal, seen)
    notice = f"{title_of(record)} version {record.version} is now one of your models."
    return visit.redirect(f"/models/{record.id}", notice)


def _entered(form: FormData, presets: list[Options]) -> dict[str, Any]:
    """Only what differs from the reference model."""
    choices = {}
    for n, preset in enumerate(presets):
        choice: dict[str, Any] = {}
        for side, ports in (("join", preset.join), ("split", preset.split)):
            entered = ((port, text_of(form, f"{n}.{side}.{m}")) for m, port in enumerate(ports))
            choice[side] = {p.name: value for p, value in entered if value not in ("", p.setting)}
        if (cancellation := text_of(form, f"{n}.cancellation")) != preset.cancellation:
            choice["cancellation"] = cancellation
        if preset.instances:
            values: dict[str, Any] = {b: _number(text_of(form, f"{n}.{b}")) for b in _BOUNDS}
            values["static"] = {"static": True, "dynamic": False}.get(text_of(form, f"{n}.mode"))
            choice["instances"] = {
                name: value
                for name, value in values.items()
                if value not in (None, "", getattr(preset.instances, name))
            }
        if changed := {part: value for part, value in choice.items() if value}:
            choices[preset.key] = changed
    return choices


def _number(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) < 20 else text


async def _page(
    visit: Visit,
    opened: OpenedReference,
    given: dict[str, Any],
    refusal: Refusal | None = None,
    seen: dict[str, Any] | None = None,
) -> Response:
    """Choices that are refused stay in the form, to be corrected."""
    net, made = drawings.chosen_net(visit, opened.model), None
    try:
        choices: Choices = configuring.read_choices(given)
        made = await references.preview(visit.router, visit.tenant, opened, choices, net.id)
    except Refusal as problem:
        if problem.cause not in (Cause.INVALID, Cause.LIMIT):
            raise
        refusal = problem
    if made:
        drawing = Markup(made.drawing)
    else:
        presets = references.options(opened, {})
        own = [one.task for one in presets if one.net == net.id and one.key in given]
        overlay = Overlay(states=dict.fromkeys(own, State.HIGHLIGHTED))
        drawing = await drawings.drawing(visit, opened.model, net, overlay)
    return visit.page(
        "reference.html",
        refusal,
        reference=opened,
        presets=references.options(opened, {}),
        given=given,
        seen=(opened.saved or {}) if seen is None else seen,
        made=made,
        net=net,
        drawing=drawing,
    )
