"""Format 1: cases, verdicts, the outbox, accounts and the audit trail."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None

_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_REFUSAL = "'The audit trail is append-only.'"
APPEND_ONLY = {
    "sqlite": [
        f"CREATE TRIGGER no_{change} BEFORE {change} ON audit BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
        for change in ("update", "delete")
    ],
    "postgresql": [
        f"CREATE FUNCTION refuse() RETURNS trigger AS $$ BEGIN RAISE {_REFUSAL}; END $$ LANGUAGE plpgsql",
        "CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION refuse()",
    ],
}


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("password_hash", sa.Text),
        sa.Column("disabled", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "attempts",
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("attempt", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
    )
    op.create_index("ix_attempts_subject", "attempts", ["subject"])
    op.create_table(
        "cases",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("transaction_id", sa.Text, nullable=False),
        sa.Column("card_id", sa.Text),
        sa.Column("merchant_id", sa.Text),
        sa.Column("amount", sa.Double, nullable=False),
        sa.Column("currency", sa.Text),
        sa.Column("paid_at", sa.BigInteger, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("fraud_probability", sa.Double, nullable=False),
        sa.Column("expected_loss", sa.Double, nullable=False),
        sa.Column("opened_at", sa.BigInteger, nullable=False),
        sa.Column("review_by", sa.BigInteger, nullable=False),
        sa.Column("settled_at", sa.BigInteger),
        sa.Column("settled_by", sa.Text),
        sa.Column("outcome", sa.Text),
        sa.Column("lot", sa.Text, nullable=False),
        sa.Column("rank", sa.Double, nullable=False),
        sa.Column("searchable", sa.Text, nullable=False),
        sa.Column("key", sa.LargeBinary),
        sa.Column("message", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("transaction_id"),
    )
    _index_cases("deadlines", "settled_at IS NULL", ["review_by", "opened_at", "settled_at"])
    op.create_index("lots", "cases", ["lot", "settled_at"])
    _index_cases(
        "queue",
        "settled_at IS NULL",
        ["rank", "id", "reason", "action", "amount", "searchable", "settled_at"],
    )
    _index_cases("settled", "settled_at IS NOT NULL", ["settled_at", "id", "settled_by"])
    op.create_table(
        "desk",
        sa.Column("prefix", sa.Text, nullable=False),
        sa.Column("open_cases", sa.BigInteger, nullable=False),
        sa.Column("cases_from", sa.BigInteger),
        sa.PrimaryKeyConstraint("prefix"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("key", sa.LargeBinary),
        sa.Column("value", sa.LargeBinary),
        sa.Column("headers", sa.JSON),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "places",
        sa.Column("partition", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("next_offset", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("partition"),
    )
    op.create_table(
        "audit",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("case_id", _NUMBER),
        sa.Column("detail", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_audit_case_id", "audit", ["case_id"])
    op.create_table(
        "claims",
        sa.Column("lot", sa.Text, nullable=False),
        sa.Column("account_id", _NUMBER, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"]),
        sa.PrimaryKeyConstraint("lot"),
        sa.UniqueConstraint("account_id"),
    )
    op.create_table(
        "credentials",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("account_id", _NUMBER),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("used_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "skips",
        sa.Column("case_id", _NUMBER, nullable=False),
        sa.Column("account_id", _NUMBER, nullable=False),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"]),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.PrimaryKeyConstraint("case_id", "account_id"),
    )
    op.create_table(
        "verdicts",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("case_id", _NUMBER, nullable=False),
        sa.Column("account_id", _NUMBER, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("is_fraud", sa.Boolean, nullable=False),
        sa.Column("fraud_type", sa.Text),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"]),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_verdicts_case_id", "verdicts", ["case_id"])
    for statement in APPEND_ONLY[op.get_bind().dialect.name]:
        op.execute(statement)


def _index_cases(name: str, where: str, columns: list[str]) -> None:
    op.create_index(name, "cases", columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
