"""What the commands on several cases share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from marina.cli import output, tenant
from marina.cli.tenant import plain
from marina.core.refusals import Refusal

if TYPE_CHECKING:
    from marina.client import Result

Id = Annotated[str, Argument(help="The case's id.")]
Ids = Annotated[list[str], Argument(help="The cases' ids.")]
Reason = Annotated[str, Option(help="It goes into the case's history.")]


def report_each(
    steer: Callable[[list[str]], "list[Result]"], cases: list[str], done: str, as_json: bool
) -> None:
    """Applies a batch operation to cases, and fails with the causes of those that are refused."""
    with output.progress_bar(f"Steering {len(cases)} cases"):
        results = dict(zip(unique := list(dict.fromkeys(cases)), steer(unique), strict=True))
    errors = [error for result in results.values() if (error := result.error)]
    listed = [plain(result) | {"id": case} for case, result in results.items()]
    sentence = f"{done} {len(results) - len(errors)} of {len(results)} cases."
    output.report({"results": listed, "failed": len(errors)}, sentence, as_json)
    if errors:
        told = (f"Case {case}: {one.error}" for case, one in results.items() if one.error)
        raise Refusal(tenant.refusal_of(errors[0]).cause, "\n".join(told))
