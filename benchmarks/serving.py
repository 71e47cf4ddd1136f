"""`dubio serve` at rising loads, beside an endpoint that only writes to Kafka and FastAPI with LightGBM.

Dubio runs with its defaults, warm profiles, the few-shot learner, 100 rules and a list of a million. A scorer
records its answers meanwhile. The endpoint has one core, and all else shares the others.
"""

import gc
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks import pipelines
from benchmarks.peers.boosted import trees_for
from benchmarks.reference_sets import TITLES, model_for, parser
from benchmarks.rules import announcing, rules_of
from benchmarks.tables import print_tables
from benchmarks.throughput import runs_of
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.models.storage import load_bundle
from tests import deployment, load
from tests.conftest import wait_until
from tests.serving.callers import new_token

STEADY_LOAD, STEADY_SECONDS, SECONDS, WARMING = 500, 15, 4, 6
LOADS = (50, 100, 200, 300, 400, 600, 800, 1100, 1500, 2000, 3000, 4500)
AIM, DEADLINE = 25, 100
CORES = os.sched_getaffinity(0)


@contextmanager
def dubio(settings, port, model):
    flags = [model, "--port", port, "--precision", "fp32"]
    with (
        deployment.service(settings, "serve", *flags, fresh=True, stderr=subprocess.DEVNULL) as replica,
        pipelines.scorer(settings, model),
    ):
        yield replica


def peer(settings, port, kind, *more):
    arguments = [kind, port, settings.bootstrap, settings.redis, settings.prefix, *more]
    return deployment.running([sys.executable, "-m", "benchmarks.peers.endpoints", *map(str, arguments)])


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Endpoint:
    """It is sent the set's payments in their order, each time under new ids."""

    def __init__(self, settings, port, records):
        self._port, self._token, self._numbers = port, new_token(settings), count()
        self._ends = [value.partition(b'",')[2] for _, value in records]

    def delays(self, rate, seconds):
        """The median and 99th percentile in milliseconds. A refusal or a fallback counts as late."""
        numbers = [next(self._numbers) for _ in range(int(rate * seconds))]
        bodies = [b'{"transaction_id":"%d",%b' % (n, self._ends[n % len(self._ends)]) for n in numbers]
        gc.freeze()
        found = load.responses(self._port, self._token, bodies, rate)
        is_whole = [one.status == 200 and b'"fallback<=' not in one.body for one in found]
        delays = np.where(is_whole, [1000 * one.seconds for one in found], np.inf)
        return np.quantile(delays, [0.5, 0.99], method="higher").tolist()

    def most_loads(self):
        """The highest with a p99 within each limit. The load rises until two in a row miss the deadline."""
        p99s = {}
        for rate in LOADS:
            median, p99s[rate] = self.delays(rate, SECONDS)
            print(f"{rate:,} a second: median {median:.1f} ms, p99 {p99s[rate]:.1f}", file=sys.stderr)
            if len(p99s) > 1 and min([*p99s.values()][-2:]) > DEADLINE:
                break
        return {
            f"requests/s within {limit} ms": max((rate for rate in p99s if p99s[rate] <= limit), default=0)
            for limit in (AIM, DEADLINE)
        }


def give_a_core(endpoint):
    first, *others = sorted(CORES)
    for process in (psutil.Process(), *psutil.Process().children()):
        for thread in process.threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, {first} if process.pid == endpoint.pid else others)


def compare(name, options, settings, folder):
    model = model_for(name, options)
    contract, (records, _, prepare) = load_bundle(model).contract, runs_of(name, options)["Dubio"]
    rules = rules_of(name, options)
    starts = {
        "only writes to Kafka": (peer, "recording"),
        "FastAPI and LightGBM": (peer, "boosted", model, trees_for(name, contract, options)),
        "Dubio": (dubio, model),
    }
    for who, (start, *more) in starts.items():
        with pipelines.deployed(settings) as own, ExitStack() as running:
            announcing(prepare, rules, 10**6, folder)(own)
            endpoint = Endpoint(own, port := free_ports(1)[0], records)
            process = running.enter_context(start(own, port, *more))
            wait_until(lambda port=port: listens(port))
            give_a_core(process)
            endpoint.delays(STEADY_LOAD // 2, WARMING)
            most = endpoint.most_loads() if more != ["recording"] else {}
            steady = endpoint.delays(STEADY_LOAD, STEADY_SECONDS)
            median, p99 = ("late" if np.isinf(delay) else delay for delay in steady)
        os.sched_setaffinity(0, CORES)
        limits = dict.fromkeys(f"requests/s within {limit} ms" for limit in (AIM, DEADLINE))
        yield {"set": TITLES[name], "endpoint": who, "median": median, "p99": p99} | limits | most


def measure(options):
    with pipelines.servers() as settings, TemporaryDirectory() as folder:
        names = [name for name in options.sets if name != "ulb"]  # it has no profiles to read
        return {"serving": [row for name in names for row in compare(name, options, settings, Path(folder))]}


if __name__ == "__main__":
    print_tables(measure(parser(__doc__).parse_args()))
