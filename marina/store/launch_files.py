"""The files of a launch whose outcome is not known yet. It may never be, if a router dies."""

from collections.abc import Collection

from sqlalchemy import Connection, select, update

from marina.store.tables import attachments, steps, texts

SOME_LAUNCH = -1  # in place of `launching(case)`, by versions that did not record the case
LAUNCHED_CASE = -1 - attachments.c.number  # undoes `launching`


def launching(case: int) -> int:
    """What such a file has in place of its case's number."""
    return -1 - case


def bind_launch_files(connection: Connection, tenant_id: int, numbers: Collection[int]) -> None:
    """Gives these cases the files of their launches."""
    files = update(attachments).filter_by(tenant_id=tenant_id)
    theirs = attachments.c.number.in_([launching(case) for case in numbers])
    connection.execute(files.where(theirs).values(number=LAUNCHED_CASE))
    unplaced = select(attachments.c.id).filter_by(tenant_id=tenant_id, number=SOME_LAUNCH)
    ids = connection.scalars(unplaced).all()
    # Only a case's history says that such a file is its own. An id is 52 random bits.
    for column in (steps.c.events, texts.c.body) if ids else ():
        table = column.table.c
        history = select(table.number, column).where(table.tenant_id == tenant_id)
        history = history.where(table.number.in_(numbers)).execution_options(yield_per=100)
        rows = connection.execute(history)
        named = {one: case for case, body in rows for one in ids if b">%d<" % one in body}
        for file_id, case in named.items():
            connection.execute(files.filter_by(id=file_id).values(number=case))
