"""`marina rotate-key`, which works on the database itself."""

from typing import Annotated

import typer

from marina.cli import output
from marina.cli.commands.up import Data, Database
from marina.cli.output import AsJson
from marina.node.folder import DEFAULT, DataFolder


def register(app: typer.Typer) -> None:
    app.command()(rotate_key)


def rotate_key(
    data: Data = DEFAULT,
    database: Database = "",
    wait: Annotated[
        int, typer.Option(min=0, help="Seconds that requests under way may still use the old key.")
    ] = 30,
    as_json: AsJson = False,
) -> None:
    """Replace the deployment's key by the one in key.next, or a new one. Marina may be running."""
    import asyncio

    from marina.cli.key_rotation import rotate

    folder = DataFolder(data)
    count = asyncio.run(rotate(folder, database, wait, output.tell))
    if folder.promote_next_key():
        file, advice = folder.key_file, f"The new key is in {folder.key_file}."
    else:
        file = folder.next_key_file
        advice = f"Now put the content of {file} in place of the old key, and delete that file."
    sentence = f"Sealed {count} values anew. {advice} Keep a copy, and make a new backup."
    output.report({"resealed": count, "key_file": str(file)}, sentence, as_json)
