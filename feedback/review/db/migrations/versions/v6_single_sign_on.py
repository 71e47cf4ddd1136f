"""Format 6: names as typed, accounts of an identity provider, repeated forms, and audited transactions."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "6", "5"


def upgrade() -> None:
    op.add_column("accounts", sa.Column("canonical_name", sa.Text, nullable=False, server_default=""))
    # Until now, only the canonical form was stored.
    op.execute("UPDATE accounts SET canonical_name = name")
    op.create_index("names", "accounts", ["canonical_name"], unique=True)
    op.add_column("accounts", sa.Column("issuer", sa.Text))
    op.add_column("accounts", sa.Column("subject", sa.Text))
    op.create_index("identities", "accounts", ["issuer", "subject"], unique=True)
    op.add_column("audit", sa.Column("transaction_id", sa.Text))
    op.create_table(
        "submissions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("answer", sa.LargeBinary),
    )
    op.create_index("ix_submissions_at", "submissions", ["at"])
