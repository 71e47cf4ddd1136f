"""A deployment's settings: the servers' addresses, credentials, name prefix and home folder."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, Token

from ..errors import InputError
from ..files import Location
from .field_mapping import FieldMapping
from .objects import SCHEME, S3Access, locate

KAFKA_PORT = 9092
REDIS_PORT = 6379
HOME = Path(".dubio")


def _words(_: object, variable: str, *, delimiter: str | None = None) -> list[str]:
    """Split as a shell would, except that a backslash and a # are ordinary characters."""
    words = shlex.shlex(variable, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    try:
        return list(words)
    except ValueError:
        raise InputError(
            "DUBIO_KAFKA, DUBIO_FIELD, DUBIO_OIDC_ROLE or DUBIO_TOPIC_NAME opens a quote and does not "
            "close it."
        ) from None


def _file(_: object, tokens: Sequence[Token]) -> Path | None:
    """A template leaves an unused variable empty, and that is not the current folder."""
    return Path(tokens[0].value) if tokens[0].value else None


File = Annotated[Path | None, Parameter(converter=_file)]
Pairs = Annotated[tuple[str, ...], Parameter(env_var_split=_words, show_default=False)]


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """How events, amounts and card numbers are read, alike on Kafka and in files.

    Parameters
    ----------
    home
        The folder for what Dubio keeps on disk.
    card_key_file
        A file that holds the key of the tokens that replace card numbers. Or give the key itself in
        DUBIO_CARD_KEY. Else one is made in the home.
    card_ids_are_tokens
        Keep each card id as it is, for yours are tokens that only look like card numbers.
    field
        Where a field lies in your own events, as NAME=PATH, such as amount=total.value or features=risk.
        Repeat it for more. A name that starts with `label.` is for labels.
    minor_units
        Amounts are whole numbers of their currency's minor unit, such as cents.
    rates
        A file of exchange rates, with the columns date, currency and rate: from that date, one unit of the
        currency is worth `rate` of the model's.
    """

    home: Path = HOME
    card_key_file: File = None
    card_ids_are_tokens: bool = False
    field: Pairs = ()
    minor_units: bool = False
    rates: File = None

    @property
    def transaction_fields(self) -> FieldMapping:
        return FieldMapping.of(self.field, "transaction")

    @property
    def label_fields(self) -> FieldMapping:
        return FieldMapping.of(self.field, "label")

    def __post_init__(self) -> None:
        FieldMapping.of(self.field, "transaction")  # refuses a mistake in any of them


@dataclass(frozen=True, kw_only=True)
class StorageSettings:
    """Where the ledger and the models lie, and how S3 is reached.

    Parameters
    ----------
    storage
        Where the ledger and the models lie: a folder, or s3://BUCKET/PREFIX. Else in the home.
    s3_endpoint
        The URL of an S3 server other than Amazon's.
    s3_region
        The bucket's region. Else AWS_REGION, or us-east-1.
    s3_key_id
        The id of an access key for S3. Else AWS's own variables or the machine's role are used.
    s3_secret_file
        A file that holds that key's secret. Or give the secret itself in DUBIO_S3_SECRET.
    """

    storage: str = ""
    s3_endpoint: str = ""
    s3_region: str = ""
    s3_key_id: str = ""
    s3_secret_file: File = None

    @property
    def s3(self) -> S3Access:
        secret_file, is_wanted = str(self.s3_secret_file or ""), self.storage.startswith(SCHEME)
        return S3Access(self.s3_endpoint, self.s3_region, self.s3_key_id, secret_file, is_wanted)


@dataclass(frozen=True, kw_only=True)
class Settings(StorageSettings, InputSettings):
    """One deployment of Dubio.

    Parameters
    ----------
    bootstrap
        Kafka brokers, as host:port separated by commas.
    kafka
        A librdkafka setting, as KEY=VALUE. Repeat it for more. It outranks --kafka-config.
    kafka_config
        A file of librdkafka settings, one KEY=VALUE to a line.
    kafka_password_file
        A file that holds the SASL password. Or give the password itself in DUBIO_KAFKA_PASSWORD.
    redis
        Redis, as a URL, or none: rediss:// for TLS, redis+cluster://HOST:PORT,HOST:PORT for a cluster, or
        redis+sentinel://HOST:PORT,HOST:PORT/NAME. Give one that holds a password in DUBIO_REDIS.
    redis_password_file
        A file that holds Redis's password.
    prefix
        Put before the name of every topic, consumer group and Redis key, such as `staging.`.
    database
        For cases, accounts and rules: a PostgreSQL URL, best in DUBIO_DATABASE. Else SQLite, in the home.
    database_password_file
        A file that holds PostgreSQL's password.
    topic_name
        Your own name for one of Dubio's topics, such as transactions=bank.payments. Repeat it for more.
    schema_registry
        The URL of a Schema Registry, to read Avro and JSON Schema events in Confluent's framing.
    schema_registry_config
        A file of its client's settings, one KEY=VALUE to a line, such as basic.auth.user.info.
    decision_format
        With avro, decisions are written in Confluent's framing. It needs --schema-registry.
    """

    bootstrap: str = f"127.0.0.1:{KAFKA_PORT}"
    # What may hold a password is kept out of the repr.
    kafka: Pairs = field(default=(), repr=False)
    kafka_config: File = None
    kafka_password_file: File = None
    redis: str = field(default=f"redis://127.0.0.1:{REDIS_PORT}", repr=False)
    redis_password_file: File = None
    prefix: str = ""
    database: str = field(default="", repr=False)
    database_password_file: File = None
    topic_name: Pairs = ()
    schema_registry: str = field(default="", repr=False)
    schema_registry_config: File = None
    decision_format: Literal["json", "avro"] = "json"

    @property
    def has_redis(self) -> bool:
        return self.redis.lower() != "none"

    @property
    def shared(self) -> Location:
        """What holds the ledger and the models, and so must be the same place for every service."""
        return locate(self.storage, self.s3) if self.storage else self.home

    @property
    def ledger(self) -> Location:
        return self.shared / f"{self.prefix}ledger"

    @property
    def registry(self) -> Location:
        return self.shared / f"{self.prefix}models"

    @property
    def spool(self) -> Path:
        return self.home / f"{self.prefix}spool"

    @property
    def live(self) -> "Settings":
        """The deployment whose transactions are decided."""
        return self

    def __post_init__(self) -> None:
        super().__post_init__()
        locate(self.storage, self.s3)  # refuses a mistake in either
        if self.decision_format == "avro" and not self.schema_registry:
            raise InputError("--decision-format avro needs a registry. Give its URL in --schema-registry.")
        if not re.fullmatch(r"[A-Za-z0-9._-]{0,100}", self.prefix):
            raise InputError(
                f'The prefix "{self.prefix}" cannot start the name of a Kafka topic. '
                "Use up to 100 letters, digits, dots, dashes and underscores."
            )
