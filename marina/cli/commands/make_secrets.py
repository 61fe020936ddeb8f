"""`marina make-secrets`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from marina.cli.archive_keys import Identity, PassphraseFile, to_decrypt
from marina.core.refusals import Cause, Refusal
from marina.node.folder import DataFolder, keep_secret

_ANY_SERVER = "*:*:*:*:"


def make_secrets(
    folder: Annotated[Path, typer.Argument(help="Gets the folders marina, database and tls.")],
    public_url: Annotated[
        str, typer.Option(envvar="MARINA_PUBLIC_URL", help="Its host goes into the certificate.")
    ] = "https://localhost",
    key_of: Annotated[
        Path | None,
        typer.Option(help="A backup, whose key is to be used.", exists=True, dir_okay=False),
    ] = None,
    identity: Identity = None,
    passphrase_file: PassphraseFile = None,
    next_key: Annotated[
        bool, typer.Option("--next-key", help="Also make the key for marina rotate-key.")
    ] = False,
) -> None:
    """Generate the secrets of a cluster. Those that exist are left as they are."""
    from marina.node.certificate import self_signed
    from marina.node.flags import parse_policy

    host = urlsplit(parse_policy(public_url, "", "").public_url).hostname or "localhost"
    try:
        for reader in ("marina", "database", "tls"):
            (folder / reader).mkdir(mode=0o700, parents=True, exist_ok=True)
        if key_of:
            from marina.cli.backups import keep_key_of

            with key_of.open("rb") as backup:
                keep_key_of(
                    backup,
                    DataFolder(folder / "marina"),
                    lambda: to_decrypt(identity, passphrase_file),
                )
        # The password stands in two files, and either brings back the other.
        password, pgpass = folder / "database" / "password", folder / "marina" / "pgpass"
        if pgpass.exists():
            keep_secret(password, lambda: keep_secret(pgpass).removeprefix(_ANY_SERVER))
        keep_secret(pgpass, lambda: _ANY_SERVER + keep_secret(password))
        keep_secret(folder / "marina" / "key")
        if next_key:
            keep_secret(folder / "marina" / "key.next")
        keep_secret(folder / "marina" / "admin-token")
        keep_secret(folder / "tls" / "marina.pem", lambda: self_signed(host))
    except (OSError, UnicodeError) as error:
        raise Refusal(Cause.INVALID, f"Cannot make the secrets in {folder}: {error}") from None
    print(f"The secrets are in {folder}.")


def register(app: typer.Typer) -> None:
    app.command()(make_secrets)
