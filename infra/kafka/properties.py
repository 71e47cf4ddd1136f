"""The operator's own librdkafka settings: gathered, and checked before any client is given them."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache

from confluent_kafka import KafkaException, Producer

from ...errors import InputError
from ..secret_files import read_password, read_text
from ..settings import Settings
from .msk_iam import INSTALL

_ONCE = "one decision for each transaction rests on it"
_IN_ORDER = "with more requests in flight a batch can be lost unseen (KAFKA-15591)"
_OWN = "each of its clients needs a value of its own"
_FIXED: dict[str, tuple[str, tuple[str, ...]]] = {
    # Why, and the values that only repeat Dubio's: a file shared with other programs may well state those.
    "acks": (_ONCE, ("all", "-1")),
    "request.required.acks": (_ONCE, ("all", "-1")),
    "enable.idempotence": (_ONCE, ("true",)),
    "max.in.flight": (_IN_ORDER, ("1",)),
    "max.in.flight.requests.per.connection": (_IN_ORDER, ("1",)),
    "api.version.request": (_ONCE, ("true",)),
    "test.mock.num.brokers": ("records would go to a broker inside the process, and be lost", ("0",)),
    "isolation.level": (_ONCE, ("read_committed",)),
    "enable.auto.commit": (_ONCE, ("false",)),
    "auto.commit.enable": (_ONCE, ("false",)),
    "auto.offset.reset": (_ONCE, ()),
    "transaction.timeout.ms": (_ONCE, ()),
    "group.protocol": (_ONCE, ("classic",)),
    "group.protocol.type": (_ONCE, ("consumer",)),
    "partition.assignment.strategy": (_ONCE, ("cooperative-sticky",)),
    "partitioner": ("a card must land on one partition, whoever sends it", ("murmur2_random",)),
    "transactional.id": (f"{_ONCE}. To keep deployments apart, use --prefix", ()),
    "group.id": (f"{_ONCE}. To keep deployments apart, use --prefix", ()),
    "group.instance.id": (_OWN, ()),
    "enable.partition.eof": (_OWN, ()),
    "delivery.report.only.error": (_OWN, ()),
    "log.queue": ("librdkafka writes to Dubio's log", ("true",)),
    "logger": ("librdkafka writes to Dubio's log", ()),
}
_BROKERS = ("bootstrap.servers", "metadata.broker.list")
_SECRET = re.compile(r"passw|passphrase|secret|jaas|key\.pem|keystore\.key|ssl_key|oauthbearer\.config")
_NO_SETTING = "dubio.no.such.setting"


def properties(settings: Settings) -> dict[str, str]:
    """The merged settings: the file's, then --kafka's, then the password. The later outranks the earlier."""
    found: dict[str, str] = {}
    places: dict[str, str] = {}
    for place, key, value in _entries(settings):
        # librdkafka takes a topic's settings with this prefix as well as without.
        if fixed := _FIXED.get(re.sub(r"^(topic\.)+", "", key)):
            reason, harmless = fixed
            if value.lower() not in harmless:
                raise InputError(f'{place}: Dubio sets "{key}" itself, for {reason}. Leave it out.')
        elif key in _BROKERS:
            if value != settings.bootstrap:
                raise InputError(
                    f'{place}: "{key}" is {value}, but --bootstrap is {settings.bootstrap}. '
                    "Name the brokers with --bootstrap or DUBIO_BOOTSTRAP."
                )
        else:
            found[key], places[key] = value, place
    # Together, for some are valid only beside others.
    if fault := _fault(*found.items()):
        raise _refusal(fault, found, places)
    if settings.kafka_password_file:
        found["sasl.password"] = read_password(settings.kafka_password_file, "--kafka-password-file")
    elif password := os.environ.get("DUBIO_KAFKA_PASSWORD"):
        found["sasl.password"] = password
    return found


def _entries(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """Each setting's place, key and value."""
    if file := settings.kafka_config:
        for number, line in enumerate(read_text(file, "--kafka-config").split("\n"), 1):
            if line.strip() and not line.lstrip().startswith(("#", "!")):
                place, key, value = _entry(f"{file}, line {number}", line)
                yield place, key, value.strip()
    for number, text in enumerate(settings.kafka, 1):
        yield _entry(f"--kafka or DUBIO_KAFKA, setting {number}", text)


def _entry(place: str, text: str) -> tuple[str, str, str]:
    key, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"[\w.-]+", key.strip()):
        raise InputError(f"{place} is not KEY=VALUE. It is not shown, for it may hold a password.")
    return place, key.strip(), value


def _refusal(fault: str, found: dict[str, str], places: dict[str, str]) -> InputError:
    """It names the setting that has this fault by itself, if one has."""
    key = next((key for key in found if _fault((key, found[key])) == fault), None)
    secrets = [value for name, value in found.items() if value and _SECRET.search(name)]
    if key and secrets and "." not in key and "No such" in fault:
        # An unquoted password with a space in it falls apart, and its tail looks like a key.
        return InputError(
            f"{places[key]}: librdkafka has no such setting. Put a value with spaces in quotes."
        )
    if any(secret in fault for secret in secrets):
        fault = "a value that may be secret is not valid"
    if key:
        return InputError(f'{places[key]}: librdkafka does not take "{key}": {fault}.')
    return InputError(f"librdkafka does not take --kafka and --kafka-config as a whole: {fault}.")


@lru_cache
def _fault(*entries: tuple[str, str]) -> str | None:
    """librdkafka's objection, if any. It reads settings in order, and the last keeps it from starting."""
    try:
        Producer(dict(entries) | {_NO_SETTING: ""})
    except KafkaException as error:
        fault = str(error.args[0].str()).rstrip(".\n")
        return None if _NO_SETTING in fault else fault
    except ImportError:
        return f"the login with aws_iam needs boto3. {INSTALL.rstrip('.')}"
    except (AttributeError, TypeError):
        return "it cannot be given as text"
    except (ValueError, RuntimeError) as error:
        return str(error).rstrip(".")
    return None
