"""Finds the specifications that may give a task a topic, without parsing the others."""

from sqlalchemy import Connection, select

from marina.store.tables import specifications


def specifications_with_topics(connection: Connection, tenant_id: int) -> list[int]:
    query = select(specifications.c.id).where(
        specifications.c.tenant_id == tenant_id,
        specifications.c.unloaded_at == 0,
        specifications.c.document.contains("topic="),
    )
    return list(connection.execute(query).scalars())
