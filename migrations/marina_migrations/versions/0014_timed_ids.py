"""From when the ids of calls to others hold a time. Earlier ones keep their form."""

import sqlalchemy as sa
from alembic import op

from marina.store.schema import DatabaseNow

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    column = sa.Column("timed_ids_since", sa.BigInteger(), server_default="0", nullable=False)
    op.add_column("tenants", column)
    tenants = sa.table("tenants", sa.column("timed_ids_since"))
    op.execute(tenants.update().values(timed_ids_since=DatabaseNow()))
