"""`marina cases erase` and `marina cases erasures`."""

import typer
from typer import Context

from marina.cli import output, tenant
from marina.cli.case_results import Ids
from marina.cli.output import AsJson, Yes
from marina.cli.tenant import Limit, connect, plain
from marina.core.refusals import Refusal


def erase(context: Context, cases: Ids, yes: Yes = False, as_json: AsJson = False) -> None:
    """Erase ended cases, with their history and files."""
    from marina.client import Conflict, NotFound

    client, unique = connect(context), list(dict.fromkeys(cases))
    if not yes:
        which = f"case {unique[0]}" if len(unique) == 1 else f"{len(unique)} cases"
        typer.confirm(
            f"This will erase {which}, and cannot be undone. Go ahead?", abort=True, err=True
        )
    erased, refusals = [], []
    for case in unique:
        try:
            erased.append(plain(client.cases.erase(case)))
        except (Conflict, NotFound) as error:
            refusals.append(tenant.refusal_of(error))
    output.report({"erased": erased}, f"Erased {len(erased)} of {len(unique)} cases.", as_json)
    if refusals:
        raise Refusal(refusals[0].cause, "\n".join(one.message for one in refusals))


def erasures(context: Context, limit: Limit = 50, as_json: AsJson = False) -> None:
    """List who has erased which case, the newest first."""
    found = tenant.first(connect(context).cases.erasures(), limit)
    columns = {"case": "case", "erased": "at", "by": "actor"}
    output.print_table(found, columns, as_json, "No case has been erased.")
