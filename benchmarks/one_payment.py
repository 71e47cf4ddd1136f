"""The processor's time from a payment's bytes to its decision's, in one process and with no server."""

import time

import numpy as np

from benchmarks import pipelines
from benchmarks.peers.compiled_trees import CompiledTrees
from benchmarks.reference_sets import SETS, TITLES, model_for, parser
from benchmarks.tables import print_tables
from benchmarks.throughput import POLICY, support_for, warm_profiles
from dubio.infra.records import Received
from dubio.infra.runtime import collect_seldom
from dubio.models.storage import load_bundle
from dubio.stream.codecs.json import Decoder
from dubio.stream.codecs.outputs import decision_records
from dubio.stream.currencies import convert
from dubio.stream.decider import REVIEW_WINDOW, Decider, Recent
from dubio.stream.profiles.engine import apply, profiles_of
from dubio.stream.rules.definitions import Rule
from dubio.stream.rules.ruleset import RuleSet

WARM_UP, SIZES, ROUNDS, BATCHES = 5000, (1, 20), 10, 100
RULES = [
    Rule(
        name=f"rule-{n}",
        when=f"amount > {500 * n} AND fraud_probability > 0.2 AND hour_of_day < 6",
        then="review",
    )
    for n in range(1, 11)
]


class Dubio:
    def __init__(self, decider):
        self._decider, self._decoder, self._recent = decider, Decoder.of(decider.decoding), Recent()

    def __call__(self, records, state):
        arrivals, contract = self._decoder.decode(records), self._decider.contract
        batch = convert(arrivals.transactions, contract)
        profiles_of(contract).wanted(batch)
        scored = self._decider.decide(batch, arrivals.sent_at, arrivals.live, state, self._recent)
        self._recent = scored.recent
        return list(decision_records(arrivals, scored.decisions, 0, REVIEW_WINDOW)), scored.updates


def milliseconds(decide, state, records, size):
    for start in range(0, len(records), size):
        batch, began = records[start : start + size], time.process_time()
        decisions, updates = decide(batch, state)
        yield 1000 * (time.process_time() - began)
        assert len(decisions) == len(batch)
        apply(updates, state)


def compare(name, options):
    """The contenders take turns on the same payments, each with profiles of its own."""
    bundle = load_bundle(model_for(name, options))
    contract, support = bundle.contract, support_for(name, bundle, options)
    period = SETS[name][1].read(options.data, contract)
    warm = warm_profiles(period, contract) if contract.profiled else {}
    payments = period.rows.transactions[: WARM_UP + sum(SIZES) * ROUNDS * BATCHES]
    sent = zip(pipelines.records_of(payments), payments.times.tolist(), strict=True)
    records = [Received(*record, {}, moment, "", 0, 0) for record, moment in sent]

    decider = Decider(bundle, POLICY)
    contenders = {
        "Dubio": Dubio(decider.replaced(bundle, POLICY, support)),
        "with ten rules": Dubio(decider.replaced(bundle, POLICY, support, RuleSet(RULES))),
        "Treelite": CompiledTrees(name, contract, options),
    }
    states = {who: {table: dict(values) for table, values in warm.items()} for who in contenders}
    for who, decide in contenders.items():
        list(milliseconds(decide, states[who], records[:WARM_UP], 500))
    collect_seldom()

    start = WARM_UP
    for size in SIZES:
        spent = {who: [] for who in contenders}
        for _ in range(ROUNDS):
            turn = records[start : (start := start + size * BATCHES)]
            for who, decide in contenders.items():
                spent[who] += milliseconds(decide, states[who], turn, size)
        shown = {who: "{:.2f} / {:.1f}".format(*np.quantile(spent[who], [0.5, 0.99])) for who in spent}
        yield {"ms, median / p99": TITLES[name], "payments": size} | shown


def measure(options):
    return {"one payment": [row for name in options.sets for row in compare(name, options)]}


if __name__ == "__main__":
    print_tables(measure(parser(__doc__).parse_args()))
