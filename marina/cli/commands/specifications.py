"""`marina specifications`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from marina.cli import output
from marina.cli.output import AsJson
from marina.cli.tenant import OutputFile, Version, add_group, connect, plain, write_document
from marina.runtime.files import read_file

Name = Annotated[str, Argument(help="Its URI or id.")]
Net = Annotated[str, Option(help="The root net, by default.")]

_LISTED = {"uri": "uri", "version": "version", "name": "name", "open cases": "open_cases"}
_LISTED |= {"uploaded": "uploaded_at"}
_SHOWN = {"URI": "uri", "Id": "id", "Version": "version", "Name": "name"}
_SHOWN |= {"About": "documentation", "Uploaded": "uploaded_at", "Open cases": "open_cases"}
_TASKS = {"task": "id", "net": "net", "kind": "kind", "name": "name"}


def register(app: typer.Typer) -> None:
    commands = (upload, list_all, show, schema, download, draw, xes, unload)
    add_group(app, "specifications", "Upload, look at and unload a tenant's models.", *commands)


def upload(
    context: Context,
    file: Annotated[Path, Argument(help="A model: .yaml, .yawl or .bpmn.")],
    as_json: AsJson = False,
) -> None:
    """Check a model and load it."""
    with output.progress_bar(f"Checking {file}"):
        uploaded = connect(context).specifications.upload(read_file(file))
    names = ", ".join(f"{one.uri} {one.version}" for one in uploaded)
    output.report({"items": plain(uploaded)}, f"Uploaded {names}.", as_json)
    for one in uploaded:
        if one.verdict_summary:
            output.tell(one.verdict_summary)
        for warning in one.warnings:
            output.tell(f"Warning: {warning}")


def list_all(context: Context, as_json: AsJson = False) -> None:
    """List every loaded version."""
    none = "There are no specifications. Add one with: marina specifications upload FILE"
    output.print_table(map(plain, connect(context).specifications.list()), _LISTED, as_json, none)


def show(context: Context, name: Name, version: Version = "", as_json: AsJson = False) -> None:
    """Show a specification and its tasks."""
    found = plain(connect(context).specifications.get(name, version))
    output.print_record(found, _SHOWN, as_json)
    if not as_json:
        typer.echo()
        output.print_table(found["tasks"], _TASKS, False, "")


def schema(
    context: Context,
    name: Name,
    task: Annotated[str, Argument(help="Without it, the schemas of a case.")] = "",
    version: Version = "",
    net: Net = "",
) -> None:
    """Print the JSON Schemas of the input and the output."""
    schemas = connect(context).specifications.schema(name, version, task=task, net=net)
    output.print_json(plain(schemas))


def download(
    context: Context,
    name: Name,
    version: Version = "",
    file: OutputFile = None,
    source: Annotated[bool, Option("--source", help="The text or BPMN that was uploaded.")] = False,
) -> None:
    """Get a model as a YAWL file."""
    specifications = connect(context).specifications
    get = specifications.source if source else specifications.download
    write_document([get(name, version)], file)


def draw(
    context: Context, name: Name, version: Version = "", net: Net = "", file: OutputFile = None
) -> None:
    """Draw a net as SVG."""
    write_document([connect(context).specifications.draw(name, version, net=net).encode()], file)


def xes(context: Context, name: Name, version: Version = "", file: OutputFile = None) -> None:
    """Export the event log of its cases, for process mining."""
    write_document(connect(context).specifications.xes(name, version), file)


def unload(context: Context, name: Name, version: Version = "", as_json: AsJson = False) -> None:
    """Unload a version that has no open cases."""
    connect(context).specifications.unload(name, version)
    output.report({"name": name, "state": "unloaded"}, f"Unloaded {name}.", as_json)
