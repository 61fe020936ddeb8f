"""The pages on which a tenant configures a reference model."""

from typing import Any

import msgspec
from fastapi import APIRouter, Response
from markupsafe import Markup
from starlette.datastructures import FormData

from marina.analysis import configuring
from marina.analysis.configuring import Choices, Options
from marina.analysis.drawing import Overlay, State
from marina.core.refusals import Cause, Refusal
from marina.web.pages import merge, seen_in, text_of
from marina_router.portal import drawings
from marina_router.portal.request_context import Administrator, RequestContext, title_of
from marina_router.services import reference_models
from marina_router.services.reference_models import OpenedReference

routes = APIRouter(prefix="/references")

_BOUNDS = ("minimum", "maximum", "threshold")


@routes.get("")
async def reference_list(context: Administrator) -> Response:
    return context.page(
        "references.html",
        references=await reference_models.published(context.tenant),
        configured=await reference_models.saved_choices(context.tenant),
    )


@routes.get("/{name}")
async def reference_model(context: Administrator, name: str) -> Response:
    opened = await reference_models.open_reference(context.tenant, name)
    return await _page(context, opened, opened.saved or {})


@routes.post("/{name}")
async def configure(context: Administrator, name: str) -> Response:
    tenant, form = context.tenant, await context.posted()
    opened = await reference_models.open_reference(tenant, name)
    if text_of(form, "published") != str(opened.record.published_at):
        return context.redirect(f"/references/{name}", error="This model has just been replaced.")
    given = _entered(form, reference_models.options(opened, {}))
    seen, saved = seen_in(form), opened.saved or {}
    if "adopt" not in form:
        return await _page(context, opened, given, seen=seen)
    try:
        merged = merge(seen, msgspec.to_builtins(configuring.read_choices(given)), saved)
        given, seen = {task: choice for task, choice in merged.values.items() if choice}, saved
        merged.check({}, lambda choice: "configured otherwise" if choice else "not configured")
        choices = configuring.read_choices(given)
        made = await reference_models.prepare(tenant, opened, choices)
        record = await context.unchanged_tenant.change(reference_models.adopt, name, choices, made)
    except Refusal as refusal:
        return await _page(context, opened, given, refusal, seen)
    notice = f"{title_of(record)} version {record.version} is now one of your models."
    return context.redirect(f"/models/{record.id}", notice)


def _entered(form: FormData, presets: list[Options]) -> dict[str, Any]:
    """The choices in a form that differ from the reference model."""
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
    context: RequestContext,
    opened: OpenedReference,
    given: dict[str, Any],
    refusal: Refusal | None = None,
    seen: dict[str, Any] | None = None,
) -> Response:
    """Show a reference model's form. Choices that are refused stay in it, to be corrected."""
    net, made = drawings.chosen_net(context, opened.model), None
    try:
        choices: Choices = configuring.read_choices(given)
        made = await reference_models.preview(context.tenant, opened, choices, net.id)
    except Refusal as problem:
        if problem.cause not in (Cause.INVALID, Cause.LIMIT):
            raise
        refusal = problem
    if made:
        drawing = Markup(made.drawing)
    else:
        presets = reference_models.options(opened, {})
        own = [one.task for one in presets if one.net == net.id and one.key in given]
        overlay = Overlay(states=dict.fromkeys(own, State.HIGHLIGHTED))
        drawing = await drawings.drawing(context, opened.model, net, overlay)
    return context.page(
        "reference.html",
        refusal,
        reference=opened,
        presets=reference_models.options(opened, {}),
        given=given,
        seen=(opened.saved or {}) if seen is None else seen,
        made=made,
        net=net,
        drawing=drawing,
    )
