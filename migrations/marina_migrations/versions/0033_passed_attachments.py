"""The files that a case has been given by another case."""

import sqlalchemy as sa
from alembic import op

revision = "0033"
down_revision = "0032"


def upgrade() -> None:
    op.create_table(
        "passed_attachments",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("attachment", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint(
            "tenant_id", "number", "attachment", name=op.f("passed_attachments_key")
        ),
    )
    op.create_index("passed_attachments_by_file", "passed_attachments", ["tenant_id", "attachment"])
