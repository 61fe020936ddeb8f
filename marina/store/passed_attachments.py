"""Files that one case has passed to another. A file is stored once, and goes with the last."""

from collections.abc import Collection

from sqlalchemy import Connection, Index, and_, select, update

from marina.store.launch_files import launching
from marina.store.schema import key, tenant_table, upsert
from marina.store.tables import attachments, cases

passed = tenant_table(
    "passed_attachments",
    key("number"),  # of the case that has been given it
    key("attachment"),
    Index("passed_attachments_by_file", "tenant_id", "attachment"),
)


def attachment_sizes(connection: Connection, tenant_id: int, case: int) -> dict[int, int]:
    """Lists the files that a case owns or has been given, the smallest first."""
    of_tenant = select(attachments.c.id, attachments.c.size).filter_by(tenant_id=tenant_id)
    given = select(passed.c.attachment).filter_by(tenant_id=tenant_id, number=case)
    own = of_tenant.where(attachments.c.number.in_((case, launching(case))))
    both = own.union(of_tenant.where(attachments.c.id.in_(given)))
    return {row.id: row.size for row in connection.execute(both.order_by("size"))}


def given_to(connection: Connection, tenant_id: int, file_id: int) -> list[int]:
    """Lists the cases that have been given a file."""
    query = select(passed.c.number).filter_by(tenant_id=tenant_id, attachment=file_id)
    return list(connection.scalars(query))


def pass_attachments(
    connection: Connection, tenant_id: int, ids: Collection[int], target: int
) -> None:
    rows = [{"tenant_id": tenant_id, "number": target, "attachment": one} for one in ids]
    connection.execute(upsert(connection.dialect.name, passed).on_conflict_do_nothing(), rows)


def hand_over(connection: Connection, tenant_id: int, numbers: Collection[int]) -> None:
    """Gives each file that these cases have passed on to one of the cases that stay."""
    mine = attachments.c.tenant_id == tenant_id
    theirs = select(attachments.c.id).where(mine, attachments.c.number.in_(numbers))
    same_case = (cases.c.tenant_id == passed.c.tenant_id, cases.c.number == passed.c.number)
    query = select(passed.c.attachment, passed.c.number).join(cases, and_(*same_case))
    query = query.where(passed.c.tenant_id == tenant_id, passed.c.attachment.in_(theirs))
    query = query.where(passed.c.number.not_in(numbers))
    # The lock waits for the erasure of the other case, which is then no longer found.
    query = query.with_for_update(read=True, key_share=True, of=cases)
    for file_id, owner in dict(connection.execute(query).all()).items():
        this = update(attachments).where(mine, attachments.c.id == file_id)
        connection.execute(this.values(number=owner))
