"""The pages that act on all the cases that a search finds. Every job is proposed first."""

from fastapi import APIRouter, Response
from starlette.datastructures import FormData

from marina.core.refusals import Cause, Refusal
from marina.core.versions import version_order
from marina.schemas.bulk import DESTRUCTIVE, Action, BulkOptions
from marina.schemas.cases import REASON_LENGTH
from marina.web.json_encoding import decode
from marina.web.pages import text_of
from marina_router.portal.cases import all_matching
from marina_router.portal.request_context import SITE, Administrator, title_of
from marina_router.services.bulk import jobs
from marina_router.services.bulk.runner import options_of
from marina_router.services.specifications import record_of

routes = APIRouter(prefix="/cases")

_VERBS = {"migrate": "Move", "retry": "Retry the incidents of", "reassign": "Reassign work in"}


def _title(action: str, total: int) -> str:
    return f"{_VERBS.get(action, action.capitalize())} {total:,} case{'s' * (total != 1)}"


SITE.templates.filters["job_title"] = lambda job: _title(job.action, job.total)


@routes.get("/bulk")
async def choose(context: Administrator) -> Response:
    tenant, found = context.tenant, await all_matching(context)
    open_cases = [row for row in found if not row.ended_at]
    records = [await record_of(tenant, id) for id in {row.specification_id for row in open_cases}]
    keys = {record.key for record in records}
    tasks: dict[str, str] = {}
    versions: list[str] = []
    if len(keys) == 1:  # tasks and versions mean something only within one model
        for record in records:
            nets = (await tenant.model(record.id)).nets.values()
            tasks |= {task.id: title_of(task) for net in nets for task in net.tasks.values()}
        versions = [one.version for one in tenant.specifications.values() if one.key in keys]
    return context.page(
        "bulk.html",
        total=len(found),
        open_count=len(open_cases),
        tasks=list(tasks.items()),
        versions=[(one, one) for one in sorted(versions, key=version_order, reverse=True)],
        people=[(person.login, str(person)) for person in context.organisation.staff],
    )


def _renames(text: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in filter(str.strip, text.splitlines()):
        old, _, new = (part.strip() for part in line.partition("="))
        if not (old and new) or found.setdefault(old, new) != new:
            raise Refusal(Cause.INVALID, f'Give each name once, as Old=New, not as "{line:.80}".')
    return found


def _values(text: str) -> dict[str, object]:
    try:
        values = decode(text.encode()) if text.strip() else {}
    except Refusal:
        values = None
    if not isinstance(values, dict):
        raise Refusal(Cause.INVALID, 'Give the values as JSON, such as {"zone": "North"}.')
    return values


def _options(form: FormData) -> BulkOptions:
    def text(name: str) -> str:
        return text_of(form, name)

    return BulkOptions(
        reason=text("reason")[:REASON_LENGTH],
        dry_run=bool(text("dry_run")),
        force=bool(text("force")),
        version=text("version"),
        tasks=_renames(text("tasks")),
        variables=_renames(text("variables")),
        data=_values(text("data")),
        cancel=[text("cancel")] if text("cancel") else [],
        enable=[text("enable")] if text("enable") else [],
        back_to=text("back_to"),
        from_person=text("from_person"),
        to_person=text("to_person"),
        task=text("task"),
    )


@routes.post("/bulk/{action}")
async def propose(context: Administrator, action: Action) -> Response:
    """Takes only the cases that the action is for, so that the count is one to rely on."""
    try:
        options, erasing = _options(await context.posted()), action == "erase"
        found = [row for row in await all_matching(context) if bool(row.ended_at) == erasing]
        job = await jobs.create_job(
            context.tenant, context.actor, action, found, options, propose=not options.dry_run
        )
    except Refusal as refusal:
        return await SITE.refuse(context.request, "/cases", refusal.message)
    return context.redirect(f"/cases/jobs/{job.id}")


@routes.get("/jobs")
async def list_jobs(context: Administrator, after: str = "") -> Response:
    page = await jobs.list_jobs(context.tenant, after)
    return context.page("bulk_jobs.html", page=page, options_of=options_of)


@routes.get("/jobs/{job_id}")
async def show_job(
    context: Administrator, job_id: str, outcome: str = "", after: str = ""
) -> Response:
    job = await jobs.find_job(context.tenant, job_id)
    return context.page(
        "bulk_job.html",
        job=job,
        options=options_of(job),
        destructive=job.action in DESTRUCTIVE,
        outcome=outcome,
        results=await jobs.list_results(context.tenant, job, outcome, after),
    )


@routes.post("/jobs/{job_id}/confirm")
async def confirm_job(context: Administrator, job_id: str) -> Response:
    job = await jobs.find_job(context.tenant, job_id)
    confirming = jobs.confirm_job(context.tenant, job_id, context.actor)
    return await context.attempt(confirming, f"/cases/jobs/{job.id}", "The job has started.")


@routes.post("/jobs/{job_id}/cancel")
async def cancel_job(context: Administrator, job_id: str) -> Response:
    job = await jobs.cancel_job(context.tenant, job_id)
    notice = "The job had finished already." if job.state == "finished" else "The job is stopped."
    return context.redirect(f"/cases/jobs/{job.id}", notice)
