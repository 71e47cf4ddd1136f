"""What rules and a long list take of the scorer's throughput, Kafka to Kafka."""

from collections import deque
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import pipelines
from benchmarks.reference_sets import SETS, TITLES, model_for, parser
from benchmarks.tables import print_tables
from benchmarks.throughput import RUNS, drain, runs_of
from dubio.models.storage import load_bundle
from dubio.stream.rollout.announcements import Announcer, ListFile, ListFiles, RuleVersion
from dubio.stream.rules.definitions import ListDefinition, Rule
from dubio.stream.rules.lists import Members, save_members

RULES, EVENTS, HIT_SHARE = 100, 100_000, 0.0002


def rules_for(batch):
    """Rules of three clauses on the set's own columns. The first clause is true of half the payments.

    Every fifth reads one of two counters, every tenth a list, and each hits about one payment in 5,000.
    """
    rng, features = np.random.default_rng(0), batch.features
    numbers = dict(zip(features.schema.numeric, features.numeric.T, strict=True)) | {"amount": batch.amounts}
    numbers = {name: values for name, values in numbers.items() if np.isfinite(values).mean() > 0.5}
    texts = dict(zip(features.schema.categorical, features.categorical.T, strict=True))
    if batch.cards.any():
        texts |= {"merchant_id": batch.merchants}
        counters = ["count(card_id, '10m')", "count(merchant_id, '1h')"]
    else:
        key = max(texts, key=lambda name: len(set(texts[name])), default=None)
        counters = [f"count({key}, '1h')", f"total({key}, '1h')"] if key else []
    for number in range(RULES):
        common, rare = rng.choice(list(numbers), 2)
        clauses = [f"{common} >= {np.nanmedian(numbers[common]):.6g}"]
        if number % 5 == 0 and counters:
            clauses.append(f"{counters[number % 2]} >= 1")
        elif number % 10 == 1:
            clauses.append("transaction_id NOT IN list('long')")
        elif texts:
            values = texts[name := rng.choice(list(texts))]
            clauses.append(f"{name} NOT IN ('{rng.choice(values[values.astype(bool)])}', 'other')")
        else:
            clauses.append("amount > 1")
        clauses.append(f"{rare} > {np.nanquantile(numbers[rare], 1 - 2 * HIT_SHARE):.6g}")
        yield Rule(name=f"rule-{number}", when=" AND ".join(clauses), then="decline")


def rules_of(name, options):
    contract = load_bundle(model_for(name, options)).contract
    return tuple(rules_for(SETS[name][1].read(options.data, contract).rows.transactions))


def announcing(prepare, rules, entries, folder):
    definition = ListDefinition(name="long", field="transaction_id", then="decline")
    place = save_members(Members().plus([f"listed-{number}" for number in range(entries)]), folder)

    def announce(settings):
        prepare(settings)
        Announcer(settings).lists(ListFiles((ListFile(definition, str(place)),)))
        Announcer(settings).rules(RuleVersion(1, rules))

    return announce


def compare(name, options, settings, folder):
    records, scorer, prepare = runs_of(name, options)["Dubio"]
    rules = rules_of(name, options)
    runs = {
        "no rules, events/s": (scorer, prepare),
        "100 rules, a list of ten": (scorer, announcing(prepare, rules, 10, folder)),
        "100 rules, a list of a million": (scorer, announcing(prepare, rules, 10**6, folder)),
    }
    (plain, *ruled), order, rates = runs, deque(runs), []
    for _ in range(RUNS):
        rates.append({who: drain(settings, records[:EVENTS], *runs[who]) for who in order})
        order.rotate()  # so that none always meets the servers' periodic work
    shares = {who: f"{median(run[who] / run[plain] for run in rates):.0%}" for who in ruled}
    return {"set": TITLES[name], plain: median(run[plain] for run in rates)} | shares


def measure(options):
    with pipelines.servers() as settings, TemporaryDirectory() as folder:
        return {"rules": [compare(name, options, settings, Path(folder)) for name in options.sets]}


if __name__ == "__main__":
    print_tables(measure(parser(__doc__).parse_args()))
