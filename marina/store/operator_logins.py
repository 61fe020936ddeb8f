"""Who is logged in to the dashboard."""

from sqlalchemy import Connection, delete, insert, select

from marina.store.schema import DatabaseNow, define_table, number, string, text_key

operator_sessions = define_table(
    "operator_sessions",
    text_key("digest"),
    number("expires_at"),
    string("name"),  # empty for a login with the admin token
    info={"transient": True},
)
_IS_LIVE = operator_sessions.c.expires_at > DatabaseNow()


def begin_session(connection: Connection, digest: str, name: str, lifetime_ms: int) -> None:
    connection.execute(delete(operator_sessions).where(~_IS_LIVE))
    row = {"digest": digest, "name": name, "expires_at": DatabaseNow() + lifetime_ms}
    connection.execute(insert(operator_sessions).values(row))


def session_name(connection: Connection, digest: str) -> str | None:
    """The name of who has this session, or None if it has ended."""
    live = select(operator_sessions.c.name).where(operator_sessions.c.digest == digest, _IS_LIVE)
    name: str | None = connection.scalar(live)
    return name


def end_sso_sessions(connection: Connection, and_others: bool = False) -> None:
    every = delete(operator_sessions)
    connection.execute(every if and_others else every.where(operator_sessions.c.name != ""))


def end_session(connection: Connection, digest: str) -> None:
    connection.execute(delete(operator_sessions).where(operator_sessions.c.digest == digest))
