"""How much mail each tenant has sent in the present hour, over all routers."""

from sqlalchemy import Connection, case

from marina.store.schema import number, tenant_table, text_key, upsert

mail_counts = tenant_table(
    "mail_counts",
    text_key("kind"),
    number("hour"),  # since 1970
    number("recipients"),
    info={"transient": True},
)


def count_mail(
    connection: Connection, tenant_id: int, kind: str, hour: int, recipients: int, quota: int
) -> bool:
    """Counts a mail's recipients. Returns False, and counts nothing, if the quota is used up."""
    if not quota:
        return False
    stored, is_new_hour = mail_counts.c, mail_counts.c.hour < hour
    first = upsert(connection.dialect.name, mail_counts).values(
        tenant_id=tenant_id, kind=kind, hour=hour, recipients=recipients
    )
    counting = first.on_conflict_do_update(
        index_elements=mail_counts.primary_key,
        set_={
            "hour": case((is_new_hour, hour), else_=stored.hour),
            "recipients": case((is_new_hour, 0), else_=stored.recipients) + recipients,
        },
        where=is_new_hour | (stored.recipients < quota),
    )
    return bool(connection.execute(counting.returning(stored.hour)).first())
