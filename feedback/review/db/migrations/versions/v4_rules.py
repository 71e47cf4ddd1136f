"""Format 4: versions of the rules, changes that wait for approval, and lists."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "4", "3"

_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("desk", sa.Column("needs_approval", sa.Boolean))
    op.add_column("desk", sa.Column("publication", sa.LargeBinary))
    op.create_table(
        "rule_versions",
        sa.Column("number", _NUMBER, primary_key=True, autoincrement=False),
        *_authorship(),
        sa.Column("approver", sa.Text),
        sa.Column("rulebook", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "rule_proposals",
        sa.Column("id", _NUMBER, primary_key=True),
        *_authorship(),
        sa.Column("based_on", sa.BigInteger, nullable=False),
        sa.Column("rulebook", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "lists",
        sa.Column("id", _NUMBER, primary_key=True),
        sa.Column("name", sa.Text, unique=True),
        sa.Column("field", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sqlite_autoincrement=True,
    )
    op.execute("INSERT INTO lists (name, field, revision) VALUES ('fraud-cards', 'card_id', 0)")
    op.create_table(
        "list_entries",
        sa.Column("list_id", _NUMBER, primary_key=True, autoincrement=False),
        sa.Column("value", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("until", sa.BigInteger),
        *_authorship(),
        sqlite_with_rowid=False,
    )
    op.create_index("news", "list_entries", ["list_id", "revision"])
    expires = sa.text("until IS NOT NULL")
    op.create_index(
        "expiries", "list_entries", ["list_id", "until"], sqlite_where=expires, postgresql_where=expires
    )
    op.create_table(
        "card_blocks",
        sa.Column("card_id", sa.Text, primary_key=True),
        sa.Column("transaction_id", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("known_at", sa.BigInteger, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
        sa.Column("lifted_id", sa.Text),
        sa.Column("lifted_known_at", sa.BigInteger),
    )


def _authorship() -> tuple[sa.Column[int], sa.Column[str], sa.Column[str]]:
    return (
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("why", sa.Text, nullable=False),
    )
