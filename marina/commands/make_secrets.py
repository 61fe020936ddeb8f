"""`marina make-secrets`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from marina.hosting.folder import keep_secret
from workflow.refusals import Cause, Refusal


def make_secrets(
    folder: Annotated[Path, typer.Argument(help="Gets the folders marina, database and tls.")],
    public_url: Annotated[
        str, typer.Option(envvar="MARINA_PUBLIC_URL", help="Its host goes into the certificate.")
    ] = "https://localhost",
) -> None:
    """Generate the secrets of a cluster. Those that exist are left as they are."""
    from marina.hosting.certificate import self_signed
    from marina.hosting.flags import parse_policy

    host = urlsplit(parse_policy(public_url, "", "").public_url).hostname or "localhost"
    try:
        for reader in ("marina", "database", "tls"):
            (folder / reader).mkdir(mode=0o700, parents=True, exist_ok=True)
        password = keep_secret(folder / "database" / "password")
        keep_secret(folder / "marina" / "pgpass", lambda: f"*:*:*:*:{password}")
        keep_secret(folder / "marina" / "key")
        keep_secret(folder / "marina" / "admin-token")
        keep_secret(folder / "tls" / "marina.pem", lambda: self_signed(host))
    except (OSError, UnicodeError) as error:
        raise Refusal(Cause.INVALID, f"Cannot make the secrets in {folder}: {error}") from None
    print(f"The secrets are in {folder}.")


def register(app: typer.Typer) -> None:
    app.command()(make_secrets)
