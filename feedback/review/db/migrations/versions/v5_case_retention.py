"""Format 5: the audit trail outlives the cases that it names."""

from alembic import op

# Alembic loads this file outside its package.
from dubio.feedback.review.db.migrations.versions.v1_cases import APPEND_ONLY

revision, down_revision = "5", "4"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.drop_constraint("audit_case_id_fkey", "audit")
        return
    # SQLite changes a constraint only by copying the table, and its triggers go with the old one.
    with op.batch_alter_table("audit", naming_convention={"fk": "of_case"}) as audit:
        audit.drop_constraint("of_case")
    for statement in APPEND_ONLY["sqlite"]:
        op.execute(statement)
