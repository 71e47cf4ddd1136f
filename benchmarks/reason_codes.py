"""Reason codes on the test sets: how faithful they are to the ensemble, and what they cost."""

import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.reference_sets import SETS, TITLES, model_for, parser
from benchmarks.tables import print_tables
from dubio.models.attribution import Attributor
from dubio.models.data.categories import MISSING
from dubio.models.data.features import Features
from dubio.models.ensemble.model import Predictor
from dubio.models.policy.policy import Policy, StepUp
from dubio.models.reason_codes import CODES
from dubio.models.storage import load_bundle
from dubio.offline.examples import derive_period
from dubio.stream import stages
from dubio.stream.decider import Decider
from dubio.stream.profiles.derivation import model_inputs
from dubio.stream.rules.definitions import Rule
from dubio.stream.rules.ruleset import RuleSet

ROWS, BATCH, EXPLAINED, SINGLES = 20_000, 2000, 300, 100
PLAIN = Policy(10, "expected-loss")


def faithfulness(bundle, payments):
    """The mean fall in the ensemble's log odds when the features of one code are made usual."""
    attributor, ensemble = Attributor(bundle), Predictor(replace(bundle.model, passes=0))
    numeric, codes = attributor.baseline
    usual = Features(payments.schema, numeric[None], np.where(codes[None] == MISSING, None, "never seen"))
    places, rows = attributor.places(payments), np.arange(len(payments))
    own, falls, groups = (
        ensemble.logits(payments).mean(0),
        np.zeros((len(rows), len(CODES))),
        np.unique(places),
    )
    for group in groups:
        falls[:, group] = (own - ensemble.logits(payments.blended(usual, places == group)).mean(0)).numpy()
    by_ensemble = Attributor(replace(bundle, distilled=None))
    return {
        "first code": falls[rows, attributor.strengths(payments).argmax(1)].mean(),
        "without a student": falls[rows, by_ensemble.strengths(payments).argmax(1)].mean(),
        "best code": falls.max(1).mean(),
        "random code": falls[:, groups].mean(),
    }


def challenging(share, prediction, amounts):
    """A policy whose fee has about this share of the payments challenged."""
    policies = [replace(PLAIN, step_up=StepUp(fee, 1e-6)) for fee in np.geomspace(1e-5, 10, 300)]
    return min(policies, key=lambda policy: abs(policy.challenges(prediction, amounts).mean() - share))


def cost(decider, batch, derived, parts):
    """CPU µs a payment in the stage, as the decider runs it, and the share of payments that get codes."""
    stage, spent = stages.give_reason_codes, []

    def timed(*arguments):
        began = time.process_time()
        codes = stage(*arguments)
        spent.append((time.process_time() - began) / len(codes) * 1e6)
        return codes

    with patch.object(stages, "give_reason_codes", timed):
        codes = [decider.judge(batch[part], batch.times[part], derived[part]).reason_codes for part in parts]
    return f"{np.median(spent):.1f} ({np.concatenate(codes).astype(bool).mean():.0%})"


def measure_set(name, options):
    bundle = load_bundle(model_for(name, options))
    contract, period = bundle.contract, SETS[name][1].read(options.data, bundle.contract)
    derived = derive_period(period, contract, period.starting_state(contract))[:ROWS]
    batch = period.rows.transactions[:ROWS]
    inputs, plain = model_inputs(batch, derived, contract), Decider(bundle, PLAIN)
    decided = plain.judge(batch, batch.times, derived)
    step_up = Decider(bundle, challenging(0.2, decided.prediction, batch.amounts))
    challenged = np.flatnonzero(step_up.judge(batch, batch.times, derived).challenged)
    attack = Decider(bundle, PLAIN, rules=RuleSet([Rule(name="all", when="amount >= 0", then="decline")]))

    batches = [slice(start, start + BATCH) for start in range(0, len(batch), BATCH)]
    approved, declined = np.flatnonzero(~decided.reason_codes.astype(bool)), np.flatnonzero(decided.declined)
    costs = {
        "usual traffic": cost(plain, batch, derived, batches),
        "a fifth challenged": cost(step_up, batch, derived, batches),
        "all declined by rule": cost(attack, batch, derived, batches),
        "one approval": cost(plain, batch, derived, approved[:SINGLES, None]),
        "one decline": cost(plain, batch, derived, declined[:SINGLES, None]),
    }
    falls = [
        {"fall in log odds": f"{TITLES[name]}, {kind}"} | faithfulness(bundle, inputs[rows[:EXPLAINED]])
        for kind, rows in (("declines", declined), ("challenges", challenged))
    ]
    return falls, {"µs a payment (with codes)": TITLES[name]} | costs


if __name__ == "__main__":
    torch.set_num_threads(1)
    options = parser(__doc__).parse_args()
    falls, costs = zip(*(measure_set(name, options) for name in options.sets), strict=True)
    print_tables({"faithfulness": [row for rows in falls for row in rows], "cost": costs})
