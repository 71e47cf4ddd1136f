"""A stream that is half malformed: what is decided, what is dead-lettered, and the scorer's peak memory."""

import json
import time

import numpy as np

from benchmarks import pipelines
from benchmarks.memory import peak_gib
from benchmarks.reference_sets import HANDBOOK, Split, model_for, parser
from benchmarks.tables import print_tables
from dubio.infra.kafka.topics import Topic
from dubio.models.storage import load_bundle
from tests import deployment

MALFORMED = 100_000


def spoiled(value, number, rng):
    """One in a thousand is near the broker's own limit of a megabyte."""
    if number % 1000 == 0:
        return b"x" * 900_000
    match number % 100 and number % 7 + 1:
        case 0:
            return rng.bytes(70_000)
        case 1:
            return value[: rng.integers(len(value))]
        case 2:
            return rng.bytes(200)
        case 3:
            return None
        case 4:
            return b'{"features":' * 500
        case 5:
            return json.dumps(json.loads(value) | {"amount": "ten"}).encode()
        case 6 if number % 10 == 0:
            return json.dumps(json.loads(value) | {"features": dict.fromkeys(range(2001))}).encode()
    return value.replace(b"timestamp", b"time")


def measure(options):
    model, rng = model_for("handbook", options), np.random.default_rng(0)
    good = Split(HANDBOOK).read(options.data, load_bundle(model).contract).rows.transactions[:MALFORMED]
    pairs = enumerate(pipelines.records_of(good))
    records = [(key, one) for number, (key, value) in pairs for one in (spoiled(value, number, rng), value)]
    with pipelines.servers() as servers, pipelines.deployed(servers) as settings:
        deployment.send(settings, *records)
        with pipelines.scorer(settings, model) as process:
            began = time.monotonic()
            deployment.wait_until_decided(settings, process, patience=600)
            seconds = time.monotonic() - began
            peak = peak_gib(process.pid)
        decided = [decision["transaction_id"] for decision in deployment.decisions(settings)]
        letters = [dict(letter.headers()) for letter in deployment.read(settings, Topic.DEAD_LETTERS)]
    assert sorted(decided) == sorted(good.ids)
    assert len({(letter["partition"], letter["offset"]) for letter in letters}) == len(letters) == MALFORMED
    row = {"decided": len(decided), "dead letters": len(letters), "seconds, with its start": seconds}
    return {"garbage": [row | {"peak memory, GiB": peak}]}


if __name__ == "__main__":
    print_tables(measure(parser(__doc__).parse_args()))
