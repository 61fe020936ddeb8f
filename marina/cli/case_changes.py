"""`marina cases migrate` and `marina cases repair`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Context, Option

from marina.cli import output, tenant
from marina.cli.case_results import Ids, Reason, report_each
from marina.cli.output import AsJson
from marina.cli.tenant import DataText, connect, plain
from marina.core.refusals import Cause, Refusal

if TYPE_CHECKING:
    from marina.schemas.cases import CaseChange

DryRun = Annotated[bool, Option("--dry-run", help="Only say what would happen.")]
Force = Annotated[bool, Option("--force", help="Go ahead even if the case might get stuck.")]
RenamedTasks = Annotated[
    list[str] | None, Option(metavar="OLD=NEW", help="A task with another id. Repeatable.")
]
RenamedVariables = Annotated[
    list[str] | None, Option(metavar="OLD=NEW", help="A renamed variable. Repeatable.")
]
NewValues = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A value for a variable. Repeatable."),
]


def renames(pairs: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = (part.strip() for part in pair.partition("="))
        if not (old and new) or found.setdefault(old, new) != new:
            raise BadParameter(f'Give each name once, as OLD=NEW, not as "{pair}".')
    return found


def _report(change: "CaseChange", sentence: str, as_json: bool) -> None:
    lists = {"Withdrawn": change.cancelled, "New work": change.enabled}
    lines = [f"{label}: {', '.join(items)}" for label, items in lists.items() if items]
    if change.possible or as_json:
        output.report(plain(change), "\n".join([sentence, *lines, *change.warnings]), as_json)
    if change.refusal:
        raise Refusal(Cause.CONFLICT, change.refusal)


def migrate(
    context: Context,
    cases: Ids,
    version: Annotated[str, Option(help="To move to. The highest, by default.")] = "",
    task: RenamedTasks = None,
    variable: RenamedVariables = None,
    values: NewValues = None,
    data: DataText = "",
    reason: Reason = "",
    dry_run: DryRun = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Move running cases to another version of their specification."""
    from marina.cli.case_data.arguments import given_data

    client, given = connect(context), {}
    if values or data:
        model = tenant.model_of(client, client.cases.get(cases[0]).specification.id, version)
        given = given_data(model, model.root.variables, values or (), data)
    asked = (version, renames(task), given, renames(variable))
    verb = "Would move" if dry_run else "Moved"
    if len(cases) > 1:
        report_each(
            lambda ids: client.cases.migrate_many(
                ids, *asked, reason=reason, dry_run=dry_run, force=force
            ),
            cases,
            verb,
            as_json,
        )
        return
    change = client.cases.migrate(cases[0], *asked, reason=reason, dry_run=dry_run, force=force)
    _report(change, f"{verb} case {change.id} to version {change.specification.version}.", as_json)


def repair(
    context: Context,
    case: Annotated[str, Argument(help="The case's id.")],
    cancel: Annotated[list[str] | None, Option(metavar="TASK", help="Repeatable.")] = None,
    enable: Annotated[list[str] | None, Option(metavar="TASK", help="Repeatable.")] = None,
    back_to: Annotated[
        str, Option(metavar="TASK", help="Enable it, and cancel all work after it.")
    ] = "",
    reason: Reason = "",
    dry_run: DryRun = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Cancel and enable tasks of a case, or send it back to an earlier task."""
    change = connect(context).cases.repair(
        case, cancel or [], enable or [], reason, back_to=back_to, dry_run=dry_run, force=force
    )
    _report(change, f"{'Would repair' if dry_run else 'Repaired'} case {case}.", as_json)
