"""The pages that repair a case and move it to another version. Each shows a dry run first."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from msgspec.structs import replace

from marina.core import commands
from marina.core.model import Decomposition, Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseChange, CaseView, NetView
from marina.web.pages import text_of
from marina_router.portal import drawings
from marina_router.portal.case import Case, OpenedCase, case_page, correctable
from marina_router.services import case_changes
from marina_router.services.case_changes import Migration

routes = APIRouter(prefix="/cases/{number:int}")

Names = Annotated[tuple[str, ...], Query()]


async def _open_view(case: OpenedCase) -> CaseView:
    view = await case.view()
    if not view.nets:
        raise Refusal(Cause.CONFLICT, f"The case is {view.state}, so it can no longer be changed.")
    return view


async def _drawn(
    case: OpenedCase, spec: Specification, shown: CaseView | CaseChange, renamed: dict[str, str]
) -> dict[str, Any]:
    """What the templates need to draw the case as it is, or as it would be."""
    net = drawings.chosen_net(case.context, spec)
    overlay = drawings.progress(net, shown, (await case.past()).rows, renamed)
    drawing = await drawings.drawing(case.context, spec, net, overlay)
    return {"spec": spec, "net": net, "drawing": drawing}


def _live_tasks(spec: Specification, net: NetView) -> list[Task]:
    """Those that are busy or have a token before them."""
    return [
        task
        for task in spec.nets[net.net].tasks.values()
        if task.id in net.busy or not net.tokens.keys().isdisjoint(task.inputs)
    ]


@routes.api_route("/repair", methods=["GET", "POST"])
async def repair(
    case: Case, cancel: Names = (), enable: Names = (), back_to: str = "", force: bool = False
) -> Response:
    """The choices are in the address, so that what is posted is what was previewed."""
    context, number, view = case.context, case.row.number, await _open_view(case)
    command = commands.Repair(cancel, enable, back_to, force=force)
    refusal = preview = None
    try:
        if cancel or enable or back_to:
            trial = replace(command, dry_run=True)
            preview = (
                await case_changes.repair(context.tenant, number, context.actor, trial)
            ).reply
        if context.request.method == "POST":
            command.reason = text_of(await context.posted(), "reason")
            await case_changes.repair(context.tenant, number, context.actor, command)
            return context.redirect(case.path, "The case is repaired.")
    except Refusal as refused:
        refusal = refused
    return case_page(
        case,
        "case_repair.html",
        refusal=refusal,
        command=command,
        preview=preview,
        nets=[(net, _live_tasks(case.spec, net)) for net in view.nets],
        **await _drawn(case, case.spec, preview if preview and preview.nets else view, {}),
    )


def _mapping(case: OpenedCase, prefix: str) -> dict[str, str]:
    """From the parameters such as `task.Check=Assess` that are filled in."""
    asked = case.context.request.query_params.items()
    named = {key.removeprefix(prefix): new for key, new in asked if key.startswith(prefix)}
    return {old: new for old, new in named.items() if new and new != old}


@routes.api_route("/migrate", methods=["GET", "POST"])
async def migrate(case: Case, version: str = "", force: bool = False) -> Response:
    context, number, view = case.context, case.row.number, await _open_view(case)
    versions = case.other_versions()
    record = next((one for one in versions if version in ("", one.version)), None)
    if record is None:
        return context.redirect(case.path, error="The case has no such other version to move to.")
    target = await context.tenant.model(record.id)
    asked = Migration(
        version=record.version,
        tasks=_mapping(case, "task."),
        variables=_mapping(case, "variable."),
        force=force,
        dry_run=True,
    )

    async def send() -> CaseChange:
        return (await case_changes.migrate(context.tenant, number, context.actor, asked)).reply

    try:
        preview = await send()
    except Refusal as refusal:  # a mapping that was made for another version
        preview = CaseChange(view.state, refusal.message)
    needed = {
        name: correctable(variable)
        for name, variable in target.root.variables.items()
        if name in preview.needs_values
    }
    submission = await context.submission(number)
    owner = Decomposition(id=target.root.id)
    form = await context.form(target, owner, {}, needed, None, submission)
    posted = await context.posted() if context.request.method == "POST" else None
    asked.reason = text_of(posted, "reason") if posted else ""
    try:
        if submission and submission.action in ("submit", "preview") and form.is_valid:
            asked.data, asked.dry_run = form.document, submission.action == "preview"
            preview = await send()
            if not asked.dry_run:
                notice = [f"The case is now on version {record.version}.", *preview.warnings]
                return context.redirect(case.path, " ".join(notice))
    except Refusal as refusal:
        form.show_error(refusal)
    old_nets = [case.spec.nets[name] for name in dict.fromkeys(net.net for net in view.nets)]
    new_tasks = {task.id: task for net in target.nets.values() for task in net.tasks.values()}
    # Who did a task that is renamed matters to four eyes.
    done = filter(None, map(case.spec.find_task, sorted(view.performers.keys() - new_tasks)))
    live = (task for net in view.nets for task in _live_tasks(case.spec, net))
    variables = sorted({name for net in target.nets.values() for name in net.variables})
    return case_page(
        case,
        "case_migrate.html",
        status=200 if form.is_valid else 422,
        versions=versions,
        asked=asked,
        preview=preview,
        form=form,
        old_tasks={task.id: task for task in (*done, *live)},
        new_tasks=new_tasks,
        gone=sorted({name for net in old_nets for name in net.variables}.difference(variables)),
        new_variables=variables,
        **await _drawn(case, target, preview, dict(asked.tasks)),
    )
