"""`marina bulk`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, starmap
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_origin, get_type_hints

import typer
from typer import Argument, Context, Option

from marina.cli import output, tenant
from marina.cli.case_changes import MoveOptions, RepairOptions
from marina.cli.case_results import Reason, warning_lines
from marina.cli.output import AsJson, Yes
from marina.cli.tenant import Limit, connect, plain
from marina.core.refusals import Cause, Refusal
from marina.schemas.cases import PLAIN_ACTIONS, CaseSearch, PlainAction

if TYPE_CHECKING:
    from marina.client import BulkJob, Client

_PATIENT_SECONDS = 60
_FAILURES_SHOWN = 20
_READ_FOR_WARNINGS = 1000
_LISTED = {name: name for name in ("id", "action", "state", "total", "done", "skipped", "failed")}
_LISTED |= {"by": "actor", "made": "created_at"}
_RESULTS = {name: name for name in ("case", "outcome", "message")}

Filters = Annotated[
    list[str],
    Argument(
        metavar="FILTER=VALUE...",
        help="Those of the case search, such as specification=hello state=open. Or: all.",
    ),
]
JobId = Annotated[str, Argument(help="The job's id.")]


@dataclass
class Following:
    """How a command follows the job that it has made."""

    detach: Annotated[bool, Option("--detach", help="Do not wait for the job.")] = False
    as_json: AsJson = False


def register(app: typer.Typer) -> None:
    actions = (retry, reassign, migrate, repair, cancel, erase)
    purpose = "Act on all the cases that a search finds, as a job."
    plain_ones = starmap(_plain, PLAIN_ACTIONS.items())
    tenant.add_group(app, "bulk", purpose, *plain_ones, *actions, list_all, wait, results, stop)


def _search(filters: list[str]) -> dict[str, Any]:
    """Reads the filters as the API reads a query, so that it knows every one that exists."""
    import msgspec

    if filters == ["all"]:
        return {}
    kinds = get_type_hints(CaseSearch)
    search: dict[str, Any] = {}
    for pair in filters:
        name, _, value = pair.partition("=")
        if name not in kinds or not value:
            raise typer.BadParameter(
                f'"{pair}" is not FILTER=VALUE with one of {", ".join(kinds)}.'
            )
        if get_origin(kinds[name]) is list:
            search.setdefault(name, []).append(value)
        elif search.setdefault(name, value) != value:
            raise typer.BadParameter(f"Give {name} once.")
    try:
        return dict(msgspec.to_builtins(msgspec.convert(search, CaseSearch, strict=False)))
    except msgspec.ValidationError as error:
        advice = "A time looks like 2030-01-31T09:00:00Z." * ("time" in str(error))
        raise typer.BadParameter(f"{str(error).replace('$.', '')}. {advice}") from None


def _run(
    context: Context,
    action: Any,
    filters: list[str],
    how: Following,
    yes: bool = False,
    **options: Any,
) -> None:
    client = connect(context, _PATIENT_SECONDS)
    job = client.bulk.create(action, _search(filters), **options)
    if job.state == "proposed":
        question = f"This will {action} {job.total:,} cases, and cannot be undone. Go ahead?"
        try:
            if not yes:
                typer.confirm(question, abort=True, err=True)
        except typer.Abort:
            client.bulk.cancel(job.id)
            raise
        job = client.bulk.confirm(job.id)
    if how.detach:
        output.report(plain(job), f"Job {job.id} has {job.total:,} cases.", how.as_json)
    else:
        _follow(client, job, how.as_json)


def _follow(client: "Client", job: "BulkJob", as_json: bool) -> None:
    with output.progress_bar(f"Job {job.id}") as advance:
        while job.is_active:
            advance(job.handled, job.total)
            job = client.bulk.get(job.id, wait_seconds=1)
    done = "possible" if job.options.get("dry_run") else "done"
    counts = f"{job.done:,} {done}, {job.skipped:,} skipped and {job.failed:,} failed"
    lines = [f"Job {job.id} is {job.state}: {counts}, of {job.total:,}."]
    if job.action in ("migrate", "repair") and not as_json:
        lines += _warnings(client, job)
    output.report(plain(job), "\n".join(lines), as_json)
    if job.failed:
        failures = zip(range(_FAILURES_SHOWN), client.bulk.results(job.id, "failed"), strict=False)
        lines = [f"Case {one.case}: {one.message}" for _, one in failures]
        if job.failed > _FAILURES_SHOWN:
            lines.append(f"For all, run: marina bulk results {job.id} --outcome failed --limit 0")
        raise Refusal(Cause.CONFLICT, "\n".join(lines))
    if job.state != "finished":
        raise Refusal(Cause.CONFLICT, f"Job {job.id} has not reached all its cases.")


def _warnings(client: "Client", job: "BulkJob") -> Iterator[str]:
    changed = islice(client.bulk.results(job.id, "done"), _READ_FOR_WARNINGS)
    yield from warning_lines((one.case, one.message) for one in changed if one.message)
    if job.done > _READ_FOR_WARNINGS:
        command = f"marina bulk results {job.id} --limit 0"
        yield f"For warnings of other cases than the first {_READ_FOR_WARNINGS:,}, run: {command}"


def _plain(name: str, action: PlainAction) -> Callable[..., None]:
    def command(context: Context, filters: Filters, how: Following) -> None:
        _run(context, name, filters, how)

    command.__name__, command.__doc__ = name, action.bulk_help
    return command


def retry(context: Context, filters: Filters, how: Following) -> None:
    """Retry the incidents of the cases."""
    _run(context, "retry", filters, how)


def reassign(
    context: Context,
    filters: Filters,
    holder: Annotated[str, Option("--from", metavar="USER", help="Who has the work.")],
    to: Annotated[str, Option(metavar="USER", help="Without it, the work is offered again.")] = "",
    task: Annotated[str, Option(help="Only the work items of this task.")] = "",
    *,
    how: Following,
) -> None:
    """Give one person's work in the cases to another."""
    _run(context, "reassign", filters, how, from_person=holder, to_person=to, task=task)


def migrate(
    context: Context, filters: Filters, move: MoveOptions, *, yes: Yes = False, how: Following
) -> None:
    """Move the cases to another version of their specification."""

    def specification() -> str:
        if not (name := _search(filters).get("specification")):
            raise typer.BadParameter("With values, one filter must be specification=NAME.")
        return str(name)

    _run(context, "migrate", filters, how, yes, **move.members(connect(context), specification))


def repair(
    context: Context, filters: Filters, options: RepairOptions, *, yes: Yes = False, how: Following
) -> None:
    """Cancel and enable tasks in the cases, or send them back to an earlier task."""
    _run(context, "repair", filters, how, yes, **options.members())


def cancel(
    context: Context, filters: Filters, *, reason: Reason = "", yes: Yes = False, how: Following
) -> None:
    """End the cases for good."""
    _run(context, "cancel", filters, how, yes, reason=reason)


def erase(context: Context, filters: Filters, *, yes: Yes = False, how: Following) -> None:
    """Erase the ended cases, with their history and files."""
    _run(context, "erase", filters, how, yes)


def list_all(context: Context, limit: Limit = 50, as_json: AsJson = False) -> None:
    """List jobs, the newest first."""
    found = tenant.first(connect(context).bulk.list(), limit)
    output.print_table(found, _LISTED, as_json, "There are no jobs.")


def wait(context: Context, job: JobId, as_json: AsJson = False) -> None:
    """Follow a job to its end. It fails if any case does."""
    _follow(connect(context, _PATIENT_SECONDS), connect(context).bulk.get(job), as_json)


def results(
    context: Context,
    job: JobId,
    outcome: Annotated[
        Literal["pending", "done", "skipped", "failed"] | None, Option(help="Only these.")
    ] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List a job's result for each case."""
    found = tenant.first(connect(context).bulk.results(job, outcome or ""), limit)
    output.print_table(found, _RESULTS, as_json, "There are no such cases.")


def stop(context: Context, job: JobId, as_json: AsJson = False) -> None:
    """Cancel a job. What it has done stays done."""
    stopped = connect(context).bulk.cancel(job)
    output.report(plain(stopped), f"Job {job} is {stopped.state}.", as_json)
