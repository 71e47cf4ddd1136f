"""The database's current schema. Times are milliseconds since 1970. A change here needs a migration."""

import re

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)


class Words(TypeDecorator[str]):
    """A text column for any string. PostgreSQL refuses NUL, so that is escaped with a noncharacter."""

    impl = Text
    cache_ok = True

    @staticmethod
    def escaped(value: str) -> str:
        return value.replace("\ufdd0", "\ufdd01").replace("\0", "\ufdd00")

    @staticmethod
    def unescaped(value: str) -> str:
        if "\ufdd0" not in value:
            return value
        return re.sub("\ufdd0([01])", lambda found: "\0\ufdd0"[int(found[1])], value)

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and self.escaped(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and self.unescaped(value)


# Only its own INTEGER makes SQLite count up, and that has 64 bits.
Number = BigInteger().with_variant(Integer, "sqlite")


def _partial(name: str, where: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


metadata = MetaData()

# One row. Every writer updates it first, and so they take turns.
desk = Table(
    "desk",
    metadata,
    Column("prefix", Text, primary_key=True),
    Column("open_cases", BigInteger, nullable=False),
    Column("cases_from", BigInteger),  # a review that was overdue before this gets no case
    Column("has_tokens", Boolean),  # once no case of format 1 holds a card number
    Column("finals_from", BigInteger),  # unless it was opened since this: Kafka shows if that was settled
    Column("revision", BigInteger),  # random at each write of the case consumer, to detect a restore
    Column("needs_approval", Boolean),  # of a second person, for a change of the live rules
    Column("publication", LargeBinary),  # what the feedback service last said of the rules it announced
)

# How far the database accounts for `decisions.review`, and for the topics that the relay writes.
positions = Table(
    "positions",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("topic_id", Text, nullable=False),
    Column("next_offset", BigInteger, nullable=False),
)

cases = Table(
    "cases",
    metadata,
    Column("id", Number, primary_key=True),
    Column("transaction_id", Words, nullable=False, unique=True),
    Column("card_id", Words),
    Column("merchant_id", Words),
    Column("amount", Double, nullable=False),
    Column("currency", Words),
    Column("paid_at", BigInteger, nullable=False),
    Column("reason", Words, nullable=False),
    Column("action", Text, nullable=False),
    Column("fraud_probability", Double, nullable=False),
    Column("expected_loss", Double, nullable=False),
    Column("opened_at", BigInteger, nullable=False),
    Column("review_by", BigInteger, nullable=False),
    Column("settled_at", BigInteger),
    Column("settled_by", Text),
    Column("outcome", Text),
    Column("lot", Words, nullable=False),  # what is claimed as one: the card, or a payment without one
    Column("rank", Double, nullable=False),  # in the queue, the lowest first
    Column("searchable", Words, nullable=False),
    Column("key", LargeBinary),
    Column("message", LargeBinary, nullable=False),
    # It holds all that filters ask for, so that one which matches little still reads no case.
    _partial(
        "queue", "settled_at IS NULL", "rank", "id", "reason", "action", "amount", "searchable", "settled_at"
    ),
    _partial("deadlines", "settled_at IS NULL", "review_by", "opened_at", "settled_at"),
    _partial("settled", "settled_at IS NOT NULL", "settled_at", "id", "settled_by"),
    Index("lots", "lot", "settled_at"),
)

accounts = Table(
    "accounts",
    metadata,
    Column("id", Number, primary_key=True),
    Column("name", Words, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),
    Column("disabled", Boolean, nullable=False),
    Column("canonical_name", Words, nullable=False, server_default=""),
    Column("issuer", Text),  # with the subject, who this is at an identity provider
    Column("subject", Words),
    Index("names", "canonical_name", unique=True),
    Index("identities", "issuer", "subject", unique=True),
)

credentials = Table(
    "credentials",
    metadata,
    Column("id", Number, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("account_id", ForeignKey("accounts.id")),  # none on the invitation of the first admin
    Column("label", Words, nullable=False),
    Column("used_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

attempts = Table(
    "attempts",
    metadata,
    Column("subject", Text, nullable=False, index=True),
    Column("attempt", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
)

# Forms that were sent a moment ago, so that a repeat does not act again.
submissions = Table(
    "submissions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("at", BigInteger, nullable=False, index=True),
    Column("answer", LargeBinary),  # encrypted; none until the form has been acted on
)

claims = Table(
    "claims",
    metadata,
    Column("lot", Words, primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False, unique=True),
    Column("until", BigInteger, nullable=False),
)

skips = Table(
    "skips",
    metadata,
    Column("case_id", ForeignKey("cases.id"), primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), primary_key=True),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("id", Number, primary_key=True),
    Column("case_id", ForeignKey("cases.id"), nullable=False, index=True),
    Column("account_id", ForeignKey("accounts.id")),  # none if it was recovered from its label
    Column("kind", Text, nullable=False),
    Column("is_fraud", Boolean, nullable=False),
    Column("fraud_type", Words),
    Column("note", Words, nullable=False),
    Column("at", BigInteger, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Number, primary_key=True),
    Column("topic", Text, nullable=False),
    Column("key", LargeBinary),
    Column("value", LargeBinary),
    Column("headers", JSON),
    Column("at", BigInteger, nullable=False),
    sqlite_autoincrement=True,
)

# Triggers refuse to change or delete a row.
audit = Table(
    "audit",
    metadata,
    Column("id", Number, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("actor", Words, nullable=False),
    Column("action", Text, nullable=False),
    Column("case_id", Number, index=True),  # the case itself may be past its retention
    Column("detail", Words, nullable=False),
    Column("transaction_id", Words),  # none before format 6
)

# Each holds a whole `Rulebook`. The highest number is in force.
rule_versions = Table(
    "rule_versions",
    metadata,
    Column("number", Number, primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    Column("author", Words, nullable=False),
    Column("why", Words, nullable=False),
    Column("approver", Words),
    Column("rulebook", LargeBinary, nullable=False),
)

# Changes that wait for a second approver.
rule_proposals = Table(
    "rule_proposals",
    metadata,
    Column("id", Number, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("author", Words, nullable=False),
    Column("why", Words, nullable=False),
    Column("based_on", BigInteger, nullable=False),
    Column("rulebook", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

lists = Table(
    "lists",
    metadata,
    Column("id", Number, primary_key=True),
    Column("name", Text, unique=True),  # none once it is deleted, until its entries are swept away
    Column("field", Words, nullable=False),
    Column("revision", BigInteger, nullable=False),  # how many entries have ever been written
    sqlite_autoincrement=True,
)

# A removed entry stays for a while with `until` 0, so that the publisher finds it among the news.
list_entries = Table(
    "list_entries",
    metadata,
    Column("list_id", Number, primary_key=True, autoincrement=False),
    Column("value", Words().with_variant(Words(collation="C"), "postgresql"), primary_key=True),
    Column("revision", BigInteger, nullable=False),  # its place in that count
    Column("until", BigInteger),
    Column("at", BigInteger, nullable=False),
    Column("author", Words, nullable=False),
    Column("why", Words, nullable=False),
    Index("news", "list_id", "revision"),
    _partial("expiries", "until IS NOT NULL", "list_id", "until"),
    sqlite_with_rowid=False,
)

# A card's latest standing fraud label, and the one that stood when a person last lifted its block.
card_blocks = Table(
    "card_blocks",
    metadata,
    Column("card_id", Words, primary_key=True),
    Column("transaction_id", Words, nullable=False),
    Column("source", Text, nullable=False),
    Column("known_at", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
    Column("lifted_id", Words),
    Column("lifted_known_at", BigInteger),
)
