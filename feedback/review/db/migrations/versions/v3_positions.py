"""Format 3: positions in several topics, with their ids, and verdicts that are recovered from Kafka."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "3", "2"


def upgrade() -> None:
    op.create_table(
        "positions",
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("partition", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("topic_id", sa.Text, nullable=False),
        sa.Column("next_offset", sa.BigInteger, nullable=False),
    )
    op.execute(
        """INSERT INTO positions SELECT 'decisions.review', "partition", '', next_offset FROM places"""
    )
    op.drop_table("places")
    op.add_column("desk", sa.Column("finals_from", sa.BigInteger))
    op.add_column("desk", sa.Column("revision", sa.BigInteger))
    with op.batch_alter_table("verdicts") as verdicts:
        verdicts.alter_column("account_id", nullable=True)
