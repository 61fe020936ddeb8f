"""The options that say to whom the secrets of a backup or an archive are encrypted."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from marina.core.refusals import Cause, Refusal
from marina.runtime.files import read_file

_VARIABLE = "MARINA_BACKUP_PASSPHRASE"

Recipients = Annotated[
    list[str] | None,
    Option("--recipient", help="An age or SSH public key to encrypt the secrets to. Repeatable."),
]
PassphraseFile = Annotated[
    Path | None, Option(help=f"A file with the secrets' passphrase. Or set {_VARIABLE}.")
]
Identity = Annotated[Path | None, Option(help="The file with a recipient's private key.")]


def _text(file: Path) -> str:
    from marina.core.spreadsheets import decode

    return decode(read_file(file)).strip()


def _passphrase(file: Path | None, other_way: str, confirm: bool) -> str:
    if given := _text(file) if file else os.environ.get(_VARIABLE, "").strip():
        return given
    if sys.stdin.isatty() and not file:
        asked = typer.prompt("Passphrase", hide_input=True, confirmation_prompt=confirm, err=True)
        return str(asked).strip()
    raise Refusal(
        Cause.INVALID,
        f"An archive's secrets are encrypted. Give {other_way}, or a passphrase with"
        f" --passphrase-file or {_VARIABLE}.",
    )


def to_encrypt(recipients: list[str] | None, file: Path | None) -> tuple[list[str], str]:
    """Gives the recipients and the passphrase. The variable counts only without options."""
    if recipients and not file:
        return recipients, ""
    return recipients or [], _passphrase(file, "a public key with --recipient", True)


def to_decrypt(identity: Path | None, file: Path | None) -> str:
    return (
        _text(identity) if identity else _passphrase(file, "a private key with --identity", False)
    )


def key_of_archive(archive: Path, identity: Path | None, passphrase_file: Path | None) -> str:
    """Decrypts a tenant archive's key here, so that no private key leaves this machine."""
    from marina.runtime.encryption import decrypt
    from marina.store.archive import Kind, Reader

    with archive.open("rb") as file:
        encrypted = Reader(file, Kind.TENANT).header.encrypted_key
    return encrypted and decrypt(encrypted, to_decrypt(identity, passphrase_file))
