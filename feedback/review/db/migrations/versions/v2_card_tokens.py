"""Format 2: whether the cases' card numbers have been replaced. The clerk does that, for it has the key."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"


def upgrade() -> None:
    op.add_column("desk", sa.Column("has_tokens", sa.Boolean))
