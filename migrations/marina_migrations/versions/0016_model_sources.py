"""The text or BPMN from which a stored YAWL file was made."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    for name in ("notation", "source"):
        column = sa.Column(name, sa.Text(), server_default="", nullable=False)
        op.add_column("specifications", column)
    op.add_column("specifications", sa.Column("warnings", sa.JSON()))
