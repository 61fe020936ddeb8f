"""`marina backup` and `marina restore`, which work on the database itself."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from marina.cli import archive_keys, output
from marina.cli.archive_keys import Identity, PassphraseFile, Recipients
from marina.cli.commands.up import Data, Database
from marina.cli.output import AsJson
from marina.node.folder import DEFAULT, DataFolder
from marina.runtime.files import private_file


def register(app: typer.Typer) -> None:
    app.command()(backup)
    app.command()(restore)


def backup(
    file: Annotated[Path, Argument(help="The archive to write.")],
    data: Data = DEFAULT,
    database: Database = "",
    recipients: Recipients = None,
    passphrase_file: PassphraseFile = None,
    key: Annotated[bool, Option(help="Whether the archive holds the deployment's key.")] = True,
    force: Annotated[bool, Option("--force", help="Overwrite the file.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the whole deployment, as it is at one moment, to an archive. It may be running."""
    import asyncio

    from marina.cli.backups import back_up
    from marina.runtime import encryption

    encrypt = None
    if key:
        recipients, passphrase = archive_keys.to_encrypt(recipients, passphrase_file)
        encrypt = partial(encryption.encrypt, recipients=recipients, passphrase=passphrase)
    with private_file(file, force) as archive, output.progress_bar("Backing up") as advance:
        rows = asyncio.run(back_up(DataFolder(data), database, archive, encrypt, advance))
    about_key = (
        "It holds the deployment's key, encrypted." if key else "Restoring it takes the key."
    )
    written = {"file": str(file), "rows": rows, "bytes": file.stat().st_size, "key": key}
    output.report(written, f"Wrote {rows} rows to {file}. {about_key}", as_json)


def restore(
    file: Annotated[Path, Argument(help="A backup.", exists=True, dir_okay=False)],
    data: Data = DEFAULT,
    database: Database = "",
    identity: Identity = None,
    passphrase_file: PassphraseFile = None,
    live: Annotated[
        bool, Option("--live", help="A real recovery: do not hold its tenants.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fill an empty database from a backup, and put its key in the data folder."""
    import asyncio

    from marina.cli.backups import restore_from

    folder, ask = DataFolder(data), partial(archive_keys.to_decrypt, identity, passphrase_file)
    with file.open("rb") as archive, folder.lock(), output.progress_bar("Restoring") as advance:
        size = file.stat().st_size
        rows = asyncio.run(
            restore_from(
                folder, database, archive, lambda: advance(archive.tell(), size), ask, live
            )
        )
    sentence = f"Restored {rows} rows. Start Marina as usual."
    if not live:
        sentence += (
            " Its tenants are held: no timer fires, and nobody is called or mailed."
            " If this is a real recovery, then run: marina tenants release --all"
        )
    output.report({"rows": rows, "held": not live}, sentence, as_json)
