"""`marina cases launch --from FILE`, from reading the file to the last line of the report."""

from collections.abc import Sequence

import msgspec

from marina.cli import output
from marina.cli.case_data.launching import Launch, Launcher, name_rows
from marina.cli.case_data.rows import Layout, read_rows
from marina.cli.tenant import model_of, refusal_of
from marina.client import Client, Specification
from marina.core.refusals import Cause, Fault, Refusal

_MOST_TOLD = 20
_LONGEST_REFERENCE = 200


def launch_file(
    client: Client,
    specification: Specification,
    content: bytes,
    layout: Layout,
    *,
    batch: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    with output.progress_bar("Reading") as advance:
        model = model_of(client, specification.id, specification.version)
        rows, faults = read_rows(content, model, layout)
        launches, clashes = name_rows(rows, batch)
        launcher = Launcher(client, specification, advance)
        faults += clashes + _too_long(launches)
        sound = [one for one in launches if len(one.reference) <= _LONGEST_REFERENCE]
        faults += launcher.check(sound)
        if not faults:
            launcher.recognise(launches)
        wanted = [launch for launch in launches if not launch.case]
        refused = None if faults or dry_run else launcher.launch(wanted)
    if faults:
        raise _refusal(sorted(faults, key=lambda fault: fault.line), as_json)
    if not launches:
        raise Refusal(Cause.INVALID, "The file has no rows below its header.")
    _report(launches, dry_run, as_json)
    if refused:
        line, refusal = refused[0].row.line, refusal_of(refused[1])
        advice = "Run the same command again to launch the rest."
        raise Refusal(refusal.cause, f"Line {line}: {refusal} {advice}")


def _too_long(launches: Sequence[Launch]) -> list[Fault]:
    message = f"A reference has at most {_LONGEST_REFERENCE} characters."
    too_long = (one for one in launches if len(one.reference) > _LONGEST_REFERENCE)
    return [Fault(message, line=launch.row.line) for launch in too_long]


def _refusal(faults: list[Fault], as_json: bool) -> Refusal:
    if as_json:
        output.print_json({"faults": msgspec.to_builtins(faults)})
    wrong = len({fault.line for fault in faults})
    lines = [f"Nothing was launched: {wrong} {'row is' if wrong == 1 else 'rows are'} wrong."]
    lines += [
        f"Line {one.line}: {output.strip_controls(one.message)}" for one in faults[:_MOST_TOLD]
    ]
    if len(faults) > _MOST_TOLD:
        lines.append(f"And {len(faults) - _MOST_TOLD} more faults. --json lists all.")
    return Refusal(Cause.INVALID, "\n".join(lines))


def _report(launches: Sequence[Launch], dry_run: bool, as_json: bool) -> None:
    new = sum(launch.is_new for launch in launches)
    earlier = [launch for launch in launches if launch.case and not launch.is_new]
    left = len(launches) - new - len(earlier)
    rows = [
        {"line": one.row.line, "reference": one.reference, "case": one.case or None}
        | {"new": one.is_new}
        | ({"data": one.row.data} if dry_run else {})
        for one in launches
    ]
    count = left if dry_run else new
    sentence = f"{'Would launch' if dry_run else 'Launched'} {count} of {len(launches)} rows."
    report = {"launched": new, "earlier": len(earlier), "left": left, "rows": rows}
    output.report(report, sentence, as_json)
    if earlier:
        example = f"line {earlier[0].row.line} is case {earlier[0].case}"
        advice = "To launch them anew, name another --batch."
        output.tell(f"{len(earlier)} had been launched before: {example}. {advice}")
