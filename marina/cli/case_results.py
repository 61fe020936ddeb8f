"""What the commands on several cases share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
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


def warning_lines(warnings: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Gives a line for each different warning among pairs of a case and a warning."""
    by_warning = defaultdict(list)
    for case, warning in warnings:
        by_warning[warning].append(case)
    for warning, (first, *more) in by_warning.items():
        yield f"Case {first}{f' and {len(more):,} more' if more else ''}: {warning}"


def report_each(
    steer: Callable[[list[str]], "list[Result]"], cases: list[str], done: str, as_json: bool
) -> None:
    """Applies a batch operation to cases, and fails with the causes of those that are refused."""
    with output.progress_bar(f"Steering {len(cases)} cases"):
        results = dict(zip(unique := list(dict.fromkeys(cases)), steer(unique), strict=True))
    errors = [error for result in results.values() if (error := result.error)]
    listed = [plain(result) | {"id": case} for case, result in results.items()]
    sentence = f"{done} {len(results) - len(errors)} of {len(results)} cases."
    warned = ((case, one) for case, result in results.items() for one in result.warnings)
    text = "\n".join([sentence, *warning_lines(warned)])
    output.report({"results": listed, "failed": len(errors)}, text, as_json)
    if errors:
        told = (f"Case {case}: {one.error}" for case, one in results.items() if one.error)
        raise Refusal(tenant.refusal_of(errors[0]).cause, "\n".join(told))
