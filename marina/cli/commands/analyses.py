"""`marina check`, `marina partitions` and `marina configure`. They need only a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from marina.cli import output
from marina.cli.output import AsJson
from marina.core.refusals import Cause, Refusal
from marina.runtime.files import read_file, write_text

if TYPE_CHECKING:
    from marina.analysis.configuring import Options
    from marina.analysis.soundness import Report
    from marina.core.model import Specification

File = Annotated[Path, Argument(help="A model: .yaml, .yawl or .bpmn.")]

_EXIT_CODES = {"sound": 0, "unsound": 1, "undecided": 3}
_UNREADABLE = 2
_GRACE_SECONDS = 1.0


def register(app: typer.Typer) -> None:
    for command in (check, partitions, configure):
        app.command()(command)


def check(
    file: File,
    as_json: AsJson = False,
    svg: Annotated[Path | None, Option(help="Draw the first fault, or else the net.")] = None,
    seconds: Annotated[float, Option(help="How long to search.", min=0, max=86_400)] = 7.0,
) -> None:
    """Check a model's soundness. Exit 0: sound, 1: unsound, 2: unreadable, 3: undecided."""
    from marina.analysis.drawing import draw_net
    from marina.analysis.soundness import draw_finding

    try:
        spec, report = _worst_report(read_file(file), seconds)
        if svg and report.findings:
            write_text(svg, draw_finding(spec, report.findings[0]))
        elif svg:
            write_text(svg, draw_net(spec, spec.root.id))
    except Refusal as refusal:
        if as_json:
            output.print_json(
                {"verdict": "unreadable", "summary": refusal.message, "faults": refusal.faults}
            )
        output.tell(f"marina: {refusal}")
        raise typer.Exit(_UNREADABLE) from None
    if as_json:
        output.print_json(report)
    else:
        typer.echo("\n".join(map(output.strip_controls, _lines(spec, report))))
    raise typer.Exit(_EXIT_CODES[report.verdict])


def _worst_report(document: bytes, seconds: float) -> tuple["Specification", "Report"]:
    from msgspec.structs import replace

    from marina.analysis import soundness
    from marina.analysis.soundness.reports import undecided
    from marina.core.notations.files import check_model, read_model
    from marina.runtime.sandbox import blocking_offload

    model = read_model(document)
    if model.notation != "yawl":  # no editor has tried its queries and values
        model = check_model(document)
    specs, reports = model.specifications, []
    with blocking_offload(seconds / len(specs) + _GRACE_SECONDS) as offload:
        for spec in specs:
            try:
                reports.append(offload(soundness.check, spec, seconds / len(specs)))
            except Refusal as refusal:
                reports.append(undecided(refusal.message))
    gravity = ["unsound", "undecided", "sound"]
    spec, report = min(zip(specs, reports, strict=True), key=lambda p: gravity.index(p[1].verdict))
    about_the_file = (warning for one in specs for warning in one.warnings)
    report = replace(report, warnings=(*report.warnings, *about_the_file))
    if len(specs) > 1:
        which = f' Of the file\'s {len(specs)} specifications, none does worse than "{spec.uri}".'
        report = replace(report, warnings=(which.strip(), *report.warnings))
    return spec, report


def _lines(spec: "Specification", report: "Report") -> list[str]:
    lines = ["Unsound." if report.findings else report.summary]
    for finding in report.findings:
        lines += ["", finding.message]
        if finding.run:
            lines.append(f"A {'shortest ' if finding.shortest else ''}run that shows it:")
            lines += [f"{n:>4}. {step.sentence(spec)}" for n, step in enumerate(finding.run, 1)]
        if finding.repeats_from is not None:
            lines.append(f"From step {finding.repeats_from + 1} on, this can repeat without end.")
    return lines + [""] * bool(report.warnings) + [f"Warning: {text}" for text in report.warnings]


def partitions(
    file: File,
    as_json: AsJson = False,
    max_tasks: Annotated[int | None, Option(help="Leave out larger groups.", min=2)] = None,
    svg: Annotated[Path | None, Option(help="Draw the largest groups that do not overlap.")] = None,
    why: Annotated[
        str, Option(metavar="TASK,TASK", help="Say whether these qualify, and if not, why.")
    ] = "",
    net: Annotated[str, Option(help="Only this net. For --svg and --why, the root net.")] = "",
) -> None:
    """List the groups of tasks that one person can do offline."""
    from marina.analysis.partitions import find_partitions, partition_of
    from marina.analysis.partitions.pictures import draw_partitions
    from marina.core.notations.files import read_model

    spec, *others = read_model(read_file(file)).specifications
    if others:
        output.tell(f"The file has {len(others) + 1} specifications. This is the first.")
    if net and net not in spec.nets:
        raise Refusal(Cause.NOT_FOUND, f"There is no net {net}. Try: {', '.join(spec.nets)}.")
    if why:
        found = [partition_of(spec, net or spec.root.id, why.replace(",", " ").split())]
    else:
        found = [one for one in find_partitions(spec, max_tasks) if net in ("", one.net)]
    if svg:
        write_text(svg, draw_partitions(spec, net or spec.root.id, found))
    if as_json:
        output.print_json({"partitions": found})
    elif found:
        lines = (f"{one.net}: {', '.join(one.tasks)}" for one in found)
        typer.echo("\n".join(map(output.strip_controls, lines)))
    else:
        output.tell("No group of tasks can run offline. Ask about one with --why TASK,TASK.")


def configure(
    file: Annotated[Path, Argument(help="A model with configurable tasks.")],
    choices: Annotated[
        Path | None, Argument(help="JSON. Without it, the options are listed.")
    ] = None,
    out: Annotated[Path | None, Option("--output", "-o", help="Instead of stdout.")] = None,
    svg: Annotated[Path | None, Option(help="Draw the result.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make an ordinary specification of a reference model."""
    from marina.analysis import configuring
    from marina.analysis.drawing import draw_net
    from marina.core.notations.files import as_text, read_model

    document = read_model(read_file(file)).yawl
    if choices is None:
        if out or svg:
            raise Refusal(Cause.INVALID, "Name a file with the choices. It may hold just {}.")
        _list_options(configuring.options_of(configuring.read_reference(document)), as_json)
        return
    if out and out.exists() and file.exists() and out.samefile(file):
        raise Refusal(Cause.CONFLICT, f"That would overwrite the reference model {file}.")
    text = configuring.configure(document, configuring.read_choices(read_file(choices)))
    if svg:
        [spec] = read_model(text).specifications
        write_text(svg, draw_net(spec, spec.root.id))
    if out:
        write_text(out, as_text(read_model(text)) if out.suffix in (".yaml", ".yml") else text)
    else:
        typer.echo(text.encode(), nl=False)


def _list_options(options: list["Options"], as_json: bool) -> None:
    from msgspec.structs import asdict

    if as_json:
        output.print_json({"options": options})
        return
    rows: list[tuple[object, ...]] = [("TASK", "PART", "NAME", "SET TO")]
    for one in options:
        for side, ports in (("join", one.join), ("split", one.split)):
            rows += [(one.key, side, port.name, port.setting) for port in ports]
        if one.cancellation:
            rows.append((one.key, "cancellation", "", one.cancellation))
        if one.instances:
            rows += [(one.key, "instances", *bound) for bound in asdict(one.instances).items()]
    output.print_rows(rows)
