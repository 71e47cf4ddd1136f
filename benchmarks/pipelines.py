"""The scorer and its peers as processes between two Kafka topics, and the events that they are sent."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import create_topics
from dubio.infra.local import local_servers
from dubio.offline.publishing import transaction_events
from dubio.stream.kafka.positions import GROUP
from tests import deployment
from tests.conftest import THRIFTY_JAVA

PEERS = Path(__file__).parent / "peers"
QUIX_PYTHON = Path("build/quix/bin/python")


@contextmanager
def servers():
    """Java's optimising compiler would take most of a core for minutes, and so is left off."""
    os.environ.setdefault("JAVA_TOOL_OPTIONS", THRIFTY_JAVA)
    with TemporaryDirectory() as home, local_servers(Path(home)) as running:
        yield running.settings


@contextmanager
def deployed(settings):
    """Topics and keys of its own for one run."""
    own = replace(settings, prefix=f"{uuid4().hex[:8]}.")
    topics = create_topics(own)
    yield own
    admin = clients.admin(own)
    for deletion in admin.delete_topics(topics).values():
        deletion.result()


def records_of(transactions):
    return [(record.key, record.value) for _, record in transaction_events(transactions)]


def repeated(records, total, first=0):
    """Records without cards, over and over, with the numbers from `first` as their ids and keys."""
    ends = [value.partition(b'",')[2] for _, value in records]
    for number in range(first, first + total):
        yield b"%d" % number, b'{"transaction_id":"%d",%b' % (number, ends[number % len(ends)])


def scorer(settings, model, *flags):
    return deployment.scorer(
        settings, model, "--precision", "fp32", *flags, fresh=True, stderr=subprocess.DEVNULL
    )


def copier(settings):
    return deployment.running(
        [sys.executable, "-m", "benchmarks.peers.copier", settings.bootstrap, settings.prefix]
    )


def quix(settings, trees):
    return deployment.running(
        [QUIX_PYTHON, "-P", PEERS / "quix.py", settings.bootstrap, settings.prefix, GROUP, trees]
    )
