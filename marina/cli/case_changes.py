"""`marina cases migrate` and `marina cases repair`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Context, Option

from marina.cli import output, tenant
from marina.cli.case_results import Id, Ids, Reason, report_each
from marina.cli.output import AsJson
from marina.cli.tenant import DataText, connect, plain
from marina.core.refusals import Cause, Refusal

if TYPE_CHECKING:
    from marina.client import Client
    from marina.schemas.cases import CaseChange

DryRun = Annotated[bool, Option("--dry-run", help="Only say what would happen.")]
Force = Annotated[bool, Option("--force", help="Go ahead even if the case might get stuck.")]
_FORCED_MOVE = (
    "Go ahead even if work is withdrawn, four eyes bars nobody or a case might get stuck."
)


def _repeatable(metavar: str, purpose: str = "", *names: str) -> Any:
    return Option(*names, metavar=metavar, help=f"{purpose} Repeatable.".strip())


def _renames(pairs: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = (part.strip() for part in pair.partition("="))
        if not (old and new) or found.setdefault(old, new) != new:
            raise BadParameter(f'Give each name once, as OLD=NEW, not as "{pair}".')
    return found


@dataclass
class MoveOptions:
    version: Annotated[str, Option(help="To move to. The highest, by default.")] = ""
    task: Annotated[list[str] | None, _repeatable("OLD=NEW", "A task with another id.")] = None
    variable: Annotated[list[str] | None, _repeatable("OLD=NEW", "A renamed variable.")] = None
    values: Annotated[
        list[str] | None, _repeatable("NAME=VALUE", "A value for a variable.", "--set")
    ] = None
    data: DataText = ""
    reason: Reason = ""
    dry_run: DryRun = False
    force: Annotated[bool, Option("--force", help=_FORCED_MOVE)] = False

    def members(self, client: "Client", specification: Callable[[], str]) -> dict[str, Any]:
        """Gives them as the API takes them. Only values need the `specification`, for its types."""
        from marina.cli.case_data.arguments import given_data

        given = {}
        if self.values or self.data:
            model = tenant.model_of(client, specification(), self.version)
            given = given_data(model, model.root.variables, self.values or (), self.data)
        renamed = {"tasks": _renames(self.task), "variables": _renames(self.variable)}
        checks = {"reason": self.reason, "dry_run": self.dry_run, "force": self.force}
        return {"version": self.version, "data": given, **renamed, **checks}


@dataclass
class RepairOptions:
    cancel: Annotated[list[str] | None, _repeatable("TASK")] = None
    enable: Annotated[list[str] | None, _repeatable("TASK")] = None
    back_to: Annotated[
        str, Option(metavar="TASK", help="Enable it, and cancel all work after it.")
    ] = ""
    reason: Reason = ""
    dry_run: DryRun = False
    force: Force = False

    def members(self) -> dict[str, Any]:
        """Gives them as the API takes them."""
        return asdict(self) | {"cancel": self.cancel or [], "enable": self.enable or []}


def _report(change: "CaseChange", sentence: str, as_json: bool) -> None:
    lists = {"Withdrawn": change.cancelled, "New work": change.enabled}
    lines = [f"{label}: {', '.join(items)}" for label, items in lists.items() if items]
    if change.possible or as_json:
        output.report(plain(change), "\n".join([sentence, *lines, *change.warnings]), as_json)
    if change.refusal:
        raise Refusal(Cause.CONFLICT, change.refusal)


def migrate(context: Context, cases: Ids, move: MoveOptions, as_json: AsJson = False) -> None:
    """Move running cases to another version of their specification."""
    client, verb = connect(context), "Would move" if move.dry_run else "Moved"
    asked = move.members(client, lambda: client.cases.get(cases[0]).specification.id)
    if len(cases) > 1:
        return report_each(partial(client.cases.migrate_many, **asked), cases, verb, as_json)
    change = client.cases.migrate(cases[0], **asked)
    _report(change, f"{verb} case {change.id} to version {change.specification.version}.", as_json)


def repair(context: Context, case: Id, options: RepairOptions, as_json: AsJson = False) -> None:
    """Cancel and enable tasks of a case, or send it back to an earlier task."""
    change = connect(context).cases.repair(case, **options.members())
    _report(change, f"{'Would repair' if options.dry_run else 'Repaired'} case {case}.", as_json)
