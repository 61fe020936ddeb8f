"""Encrypts the key of a backup or an archive for its operator, in the age format."""

import re
from collections.abc import Sequence
from typing import Any

import pyrage

from marina.core.refusals import Cause, Refusal

SHORTEST_PASSPHRASE = 12
_IDENTITY = re.compile(r"AGE-SECRET-KEY-1\w+", re.IGNORECASE)
_SSH_IDENTITY = "PRIVATE KEY-----"


def encrypt(key: str, recipients: Sequence[str], passphrase: str) -> str:
    """Gives an armoured age file. With a passphrase that takes about a second."""
    if bool(recipients) == bool(passphrase):
        raise Refusal(
            Cause.INVALID,
            "Give either a passphrase or public keys (recipients), to which the secrets are"
            " encrypted.",
        )
    if recipients:
        encrypted: bytes = pyrage.encrypt(key.encode(), list(map(_recipient, recipients)), True)
    elif len(passphrase) < SHORTEST_PASSPHRASE:
        message = f"A passphrase must have at least {SHORTEST_PASSPHRASE} characters."
        raise Refusal(Cause.INVALID, message)
    else:
        encrypted = pyrage.passphrase.encrypt(key.encode(), passphrase, True)
    return "\n" + encrypted.decode()  # so that sed finds its first line in an archive


def _recipient(text: str) -> Any:
    kind = pyrage.ssh if text.strip().startswith("ssh-") else pyrage.x25519
    try:
        return kind.Recipient.from_str(text.strip())
    except pyrage.RecipientError:  # not quoted, since it may be a private key
        raise Refusal(
            Cause.INVALID, "A recipient is a public key that begins with age1 or ssh-ed25519."
        ) from None


def decrypt(encrypted: str, secret: str) -> str:
    """`secret` is the passphrase, or the text of a private key's file."""
    if not secret:
        raise Refusal(
            Cause.INVALID,
            "The archive's secrets are encrypted. Give its passphrase, or the private key"
            " (identity) of one of its recipients.",
        )
    content = encrypted.lstrip().encode()
    try:
        if identities := _identities(secret):
            key: bytes = pyrage.decrypt(content, identities)
        else:
            key = pyrage.passphrase.decrypt(content, secret)
        return key.decode()
    except (pyrage.DecryptError, pyrage.IdentityError, UnicodeError) as error:
        message = f"This passphrase or private key does not open the archive's secrets: {error}"
        raise Refusal(Cause.INVALID, message) from None


def _identities(secret: str) -> list[Any]:
    if _SSH_IDENTITY in secret:
        return [pyrage.ssh.Identity.from_buffer(f"{secret.strip()}\n".encode())]
    return [pyrage.x25519.Identity.from_str(one) for one in _IDENTITY.findall(secret)]
