"""Blocked cards, rules and challenges in a replay, against plain loops over its decisions."""

import json

import numpy as np
import pandas as pd
import pytest

from dubio.cli.app import main
from dubio.clock import DAY, HOUR
from dubio.feedback.loop import Plan
from dubio.feedback.retraining.triggers import Triggers
from dubio.models.policy.policy import Audit, Policy
from dubio.offline.period import Period
from dubio.offline.reading import parse_bound, read_history
from dubio.offline.replay.results import Results
from dubio.offline.replay.run import Scenario, replay
from dubio.offline.replay.simulated_world import FixedDelay, RealisticDelay
from dubio.stream.rules.definitions import Rule
from dubio.stream.rules.ruleset import RuleSet

pytestmark = pytest.mark.long

GO_LIVE = "2025-02-01"
RULES = """
[[rule]]
name = "busy"
when = "count(card_id, '1h') >= 1"
then = "challenge"

[[rule]]
name = "known"
when = "frauds(card_id, '30d') >= 1"
then = "decline"
mode = "shadow"
"""


def cost_of(rows, stopped):
    amounts, fraud = rows.amount.clip(lower=0), rows.is_fraud == 1
    return (amounts + 15)[fraud & ~stopped].sum() + (amounts / 10 + 5)[stopped & ~fraud].sum()


@pytest.fixture(autouse=True)
def daily_steps(monkeypatch):
    """As in a long history."""
    monkeypatch.setattr("dubio.offline.replay.run.FEWEST_STEPS", 1)


@pytest.fixture(scope="module")
def attack(attack_file):
    return read_history([attack_file])


def test_a_card_is_declined_from_its_label_s_time_to_the_block_s_end(attack, bundle):
    start = parse_bound(GO_LIVE, attack.roles)
    policy = Policy(1e9, "expected-loss", audit=Audit(0.3, 0.3))
    plan = Plan(policy=policy, triggers=Triggers(every=None), block_cards=DAY // 2)
    scenario = Scenario(name="", plan=plan, label_delay=FixedDelay(5 * HOUR))
    times = attack.transactions.times
    kept = (times >= start) & (times < start + 3 * DAY)
    results = Results(replay(Period(attack[kept], 0), bundle, scenario))

    rows = results.rows.assign(
        card=attack.transactions.cards[kept], rule=results.replay.decisions["rule"].to_numpy()
    )
    frauds = rows[rows.label == 1]
    known_at = frauds.verdict_time.fillna(frauds.time + 5 * HOUR)
    ages = [(row.time - known_at[frauds.card == row.card]).to_numpy() for row in rows.itertuples()]
    expected = [((age >= 0) & (age < DAY // 2)).any() for age in ages]
    assert (rows.rule == "fraud-cards").tolist() == expected
    assert sum(((age >= 0) & (age < HOUR)).any() for age in ages) > 5


def test_blocking_rules_and_challenges_are_costed_as_their_decisions_say(
    model, history_file, tmp_path, capsys
):
    (tmp_path / "rules.toml").write_text(RULES)
    period = ["--from", GO_LIVE, "--until", "2025-02-05", "--retrain-every", "never", "--extra-reviews", "0"]
    step_up = ["--challenge", "--challenge-fee", "0.5", "--challenge-abandonment", "30%"]
    flags = [*period, *step_up, "--block-cards", "30d,never", "--rules", str(tmp_path / "rules.toml")]
    capsys.readouterr()
    assert main(["replay", str(model), str(history_file), *flags, "--out", str(tmp_path), "--json"]) == 0
    blocking, open_ = json.loads(capsys.readouterr().out)["scenarios"]
    truth = pd.read_parquet(history_file, columns=["transaction_id", "amount", "is_fraud"])
    decided = pd.read_parquet(tmp_path / "decisions.parquet").merge(truth)
    ends = []
    for summary in (blocking, open_):
        rows = decided[decided.scenario == summary["name"]].set_index("transaction_id")
        challenged = rows.action == "challenge"
        stopped = rows.action.mask(challenged, rows.final_action) == "decline"
        assert summary["cost"] == pytest.approx(cost_of(rows, stopped) + 0.5 * challenged.sum())
        assert summary["challenges"]["customers_lost"] == (stopped & challenged & (rows.is_fraud == 0)).sum()
        assert stopped[challenged & (rows.is_fraud == 0)].mean() == pytest.approx(0.3, abs=0.08)
        for rule in summary["rules"]:
            hit = np.array([hits is not None and rule["name"] in hits for hits in rows.rule_hits])
            assert (rule["hits"], rule["frauds"]) == (hit.sum(), rows.is_fraud[hit].sum())
            assert rule["decided"] == (rows.rule == rule["name"]).sum()
            assert rule["hits"] > 0
        ends.append(rows.final_action[challenged])

    shared = ends[0].index.intersection(ends[1].index)
    assert ends[0][shared].equals(ends[1][shared])
    assert [rule["name"] for rule in open_["rules"]] == ["known", "busy"]
    gains = [sum(rule["earned"] - rule["cost"] for rule in one["rules"]) for one in (blocking, open_)]
    assert blocking["cost"] + gains[0] == pytest.approx(open_["cost"] + gains[1], rel=0.05)
    for shown in ("fraud-cards, block cards 30d", "known (shadow)", "to lose 30% of customers"):
        assert shown in (tmp_path / "report.html").read_text()


def test_a_retrained_model_learns_an_attack_that_a_rule_declines(attack, bundle):
    rules = RuleSet(
        [Rule(name="small", when="channel = 'online' AND amount BETWEEN 10 AND 25", then="decline")]
    )
    policy = Policy(1e9, "expected-loss", audit=Audit(0, 0.3))
    plan = Plan(policy=policy, triggers=Triggers(every=9 * DAY), block_cards=None)
    scenario = Scenario(name="", plan=plan, label_delay=RealisticDelay(HOUR), rules=rules)
    start = parse_bound(GO_LIVE, attack.roles)
    result = replay(Period.of(attack, start, start + 10 * DAY + DAY // 2), bundle, scenario)
    assert [event.kind for event in result.retrainings] == ["promoted"], result.retrainings
    rows = result.decisions.to_pandas().query("rule == 'small'")
    before, after = (
        part.fraud_probability.median() for _, part in rows.groupby(rows.model_version != bundle.version)
    )
    assert before < 0.05
    assert after > 0.4
