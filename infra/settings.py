"""Where the servers are, and what Dubio's things on them are called."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

KAFKA_PORT = 9092
REDIS_PORT = 6379
HOME = Path(".dubio")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """One deployment of Dubio.

    Parameters
    ----------
    bootstrap
        Kafka brokers, as host:port separated by commas.
    redis
        Redis, as a URL. Give one that holds a password in DUBIO_REDIS, not as a flag.
    prefix
        Put before the name of every topic, consumer group and Redis key, such as `staging.`.
    home
        The folder for what Dubio keeps on disk.
    database
        For cases and accounts: a PostgreSQL URL, best given in DUBIO_DATABASE. Else SQLite, in the home.
    """

    bootstrap: str = f"127.0.0.1:{KAFKA_PORT}"
    redis: str = f"redis://127.0.0.1:{REDIS_PORT}"
    prefix: str = ""
    home: Path = HOME
    database: str = ""

    @property
    def ledger(self) -> Path:
        return self.home / f"{self.prefix}ledger"

    @property
    def registry(self) -> Path:
        return self.home / f"{self.prefix}models"

    @property
    def live(self) -> "Settings":
        """The deployment whose transactions are decided."""
        return self

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{0,100}", self.prefix):
            raise InputError(
                f'The prefix "{self.prefix}" cannot start the name of a Kafka topic. '
                "Use up to 100 letters, digits, dots, dashes and underscores."
            )
