"""Who is logged in to the dashboard."""

from sqlalchemy import Column, Connection, Table, Text, delete, insert, select

from marina.store.schema import DatabaseNow, metadata, number

operator_sessions = Table(
    "operator_sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    number("expires_at"),
    info={"transient": True},
)
_IS_LIVE = operator_sessions.c.expires_at > DatabaseNow()


def begin_session(connection: Connection, digest: str, lifetime_ms: int) -> None:
    connection.execute(delete(operator_sessions).where(~_IS_LIVE))
    connection.execute(
        insert(operator_sessions).values(digest=digest, expires_at=DatabaseNow() + lifetime_ms)
    )


def has_session(connection: Connection, digest: str) -> bool:
    live = select(operator_sessions).where(operator_sessions.c.digest == digest, _IS_LIVE)
    return connection.execute(live).first() is not None


def end_session(connection: Connection, digest: str) -> None:
    connection.execute(delete(operator_sessions).where(operator_sessions.c.digest == digest))
