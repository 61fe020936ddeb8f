"""Opens the central database that a URL names."""

from marina.core.refusals import Cause, Refusal
from marina.store.database import Database


def open_database(url: str) -> Database:
    """Connects on first use. `url` is `sqlite:///FILE` or `postgresql://…`."""
    if url.startswith("sqlite:///") and (path := url.removeprefix("sqlite:///")):
        from marina.store.sqlite import Sqlite

        return Sqlite(path)
    if url.startswith(("postgresql://", "postgres://")):
        from marina.store.postgresql import Postgresql

        return Postgresql(url)
    raise Refusal(
        Cause.INVALID,
        "The database URL must look like postgresql://user:password@host/name or sqlite:///file.",
    )
