import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dubio import clock
from dubio.cli.app import main
from dubio.models.policy.policy import DEFAULT_POLICY, Audit
from dubio.offline.period import Period
from dubio.stream.codecs.json import Decoder
from dubio.stream.decider import Decider
from dubio.stream.rules.definitions import Rule
from dubio.stream.rules.ruleset import RuleSet
from tests.stream.batches import record

RULES = """
[[rule]]
name = "busy-till"
when = "uniques(card_id, Till, '1h') >= 2 AND count(card_id, '1d') >= 1"
then = "decline"

[[rule]]
name = "breached"
when = "frauds(till, '30d') >= 3"
then = "review"
mode = "shadow"
"""


@pytest.fixture
def decide(bundle, history):
    batch, state = history.transactions[-3000:], Period(history, 0).starting_state(bundle.contract)

    def decide(*rules, policy=DEFAULT_POLICY):
        decider = Decider(bundle, policy, rules=RuleSet(rules))
        return decider.decide(
            batch, np.full(len(batch), clock.now()), np.ones(len(batch), bool), state
        ).decisions

    return decide


def test_predict_applies_counters_on_a_column_that_the_model_lacks(model, history_file, tmp_path):
    rows = pd.read_parquet(history_file).query("timestamp >= '2025-01-25T00:00Z'").reset_index(drop=True)
    rows = rows[rows.amount >= 0].assign(
        till=np.random.default_rng(0).integers(20, size=(rows.amount >= 0).sum())
    )
    rows.to_parquet(tmp_path / "tills.parquet")
    (tmp_path / "rules.toml").write_text(RULES)
    flags = [
        "--rules",
        str(tmp_path / "rules.toml"),
        "--from",
        "2025-02-12",
        "--out",
        str(tmp_path / "out.parquet"),
    ]
    assert main(["predict", str(model), str(tmp_path / "tills.parquet"), *flags]) == 0

    found, busy, breached = pd.read_parquet(tmp_path / "out.parquet"), [], []
    hour, day = pd.Timedelta("1h"), pd.Timedelta("1D")
    for place in range(len(rows) - len(found), len(rows)):
        row, earlier = rows.iloc[place], rows[:place]
        seconds = earlier.timestamp.dt.floor("s") > row.timestamp.floor("s") - hour
        cards = earlier.card_id[(earlier.till == row.till) & seconds].nunique()
        own = (earlier.card_id == row.card_id) & (earlier.timestamp > row.timestamp - day)
        busy.append(cards >= 2 and own.any())
        known = earlier.is_fraud.astype(bool) & (earlier.timestamp + 7 * day < row.timestamp)
        breached.append((known & (earlier.till == row.till)).sum() >= 3)
    assert 0 < sum(busy) < len(busy)
    assert 0 < sum(breached) < len(breached)
    assert (found.rule == "busy-till").tolist() == busy
    assert [hits is not None and "breached" in hits for hits in found.rule_hits] == breached
    decided = found[busy][["route", "action", "reason", "decided_by"]].drop_duplicates()
    assert decided.to_numpy().tolist() == [["declined", "decline", "rule", "rule"]]


def test_a_rule_outranks_the_policy_and_the_model_still_scores(decide):
    plain, ruled = decide(), decide(Rule(name="all", when="amount > -1e9", then="approve"))
    assert plain.declined.any()
    assert plain.reviewed.any()
    assert not (ruled.declined | ruled.reviewed).any()
    assert ruled.policy_actions.tolist() == plain.actions.tolist()
    assert ruled.prediction.probability.tolist() == plain.prediction.probability.tolist()


def test_a_rules_declines_are_audited_and_its_reviews_are_outside_the_budget(decide):
    policy = replace(DEFAULT_POLICY, budget=0.5, audit=Audit(0, 0.1), max_declines=0.001)
    declines = decide(Rule(name="small", when="amount < 20", then="decline"), policy=policy)
    hit = declines.rules == "small"
    assert declines.declined[hit].all()
    assert declines.reviewed[hit].mean() == pytest.approx(0.1, abs=0.04)
    assert set(declines.reasons[hit & declines.reviewed]) == {"audit"}
    assert declines.review_chances[hit] == pytest.approx(0.1)

    reviews = decide(Rule(name="small", when="amount < 20", then="review"))
    assert reviews.reviewed[hit].all()
    assert reviews.actions.tolist() == decide().actions.tolist()


def test_no_rule_challenges_without_step_up(decide):
    assert not decide(Rule(name="all", when="amount > 0", then="challenge")).challenged.any()


def test_an_ignored_column_is_kept_only_while_a_rule_reads_it(bundle):
    contract = replace(bundle.contract, roles=replace(bundle.contract.roles, ignore=("Till", "notes")))
    event = {"transaction_id": "t", "timestamp": 1e9, "amount": 1, "features": {"till": 7, "notes": "x"}}

    def kept(*rules):
        decider = Decider(replace(bundle, contract=contract), DEFAULT_POLICY, rules=RuleSet(rules))
        return Decoder.of(decider.decoding).decode([record(json.dumps(event).encode())]).transactions.kept

    assert kept() is None
    assert kept(Rule(name="r", when="till = 7", then="review")).tolist() == ['{"till":7}']
