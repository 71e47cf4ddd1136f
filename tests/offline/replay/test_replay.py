import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.feedback.loop import Plan
from dubio.feedback.retraining import job
from dubio.feedback.retraining.contest import Contest
from dubio.feedback.retraining.triggers import Triggers
from dubio.models.policy.policy import USUAL_AUDIT, Policy
from dubio.offline.period import Period
from dubio.offline.reading import parse_bound, read_history
from dubio.offline.replay.run import Scenario, replay
from dubio.offline.replay.simulated_world import FixedDelay

pytestmark = pytest.mark.long

GO_LIVE = "2025-02-01"
A_FROZEN_WEEK = "--until", "2025-02-08", "--retrain-every", "never"


@pytest.fixture
def dubio(model, tmp_path, capsys):
    def run(file, *flags):
        capsys.readouterr()
        assert (
            main(
                ["replay", str(model), str(file), "--from", GO_LIVE, *flags, "--out", str(tmp_path), "--json"]
            )
            == 0
        )
        rows = pd.read_parquet(tmp_path / "decisions.parquet")
        truth = pd.read_parquet(file, columns=["transaction_id", "amount", "is_fraud"])
        return json.loads(capsys.readouterr().out)["scenarios"], rows.merge(truth)

    return run


def run(history, bundle):
    """Without blocking, so that a label changes a decision only through the profiles and the model."""
    policy = Policy(0, audit=USUAL_AUDIT, budget=0.05)
    plan = Plan(policy=policy, triggers=Triggers(every=7 * DAY), block_cards=None)
    period = Period.of(history, parse_bound(GO_LIVE, history.roles))
    return replay(period, bundle, Scenario(name="", plan=plan, label_delay=FixedDelay(DAY)))


@pytest.fixture(scope="module")
def attack(attack_file):
    return read_history([attack_file])


@pytest.fixture(scope="module")
def lessons():
    return []


@pytest.fixture(scope="module")
def learned(attack, bundle, lessons):
    """A replay that retrains once, with a note of what was learned from and judged on."""

    def noting(function, note, features):
        return lambda *arguments: lessons.append((note, features(arguments))) or function(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "update", noting(job.update, "learned", lambda given: given[1].features))
        patch.setattr(Contest, "_predict", noting(Contest._predict, "judged", lambda given: given[2]))
        return run(attack[:-500], bundle)


def test_retraining_learns_a_new_fraud_and_the_budget_holds_throughout(learned, bundle):
    rows = learned.decisions.to_pandas().assign(label=learned.period.rows.labels)
    before, after = (
        average_precision_score(part.label, part.fraud_probability)
        for _, part in rows.groupby(rows.model_version != bundle.version)
    )
    assert [event.kind for event in learned.retrainings] == ["promoted"]
    assert after > before + 0.2
    assert 0.03 < (rows.route == "review").mean() <= 0.055


def test_a_retrained_model_has_a_student_of_its_own(learned, bundle):
    rows = learned.decisions.to_pandas().assign(label=learned.period.rows.labels)
    cleared = [part[part.passes == 0] for _, part in rows.groupby(rows.model_version != bundle.version)]
    # The old student knows nothing of the attack, and would go on approving it.
    assert len(cleared[1]) > 100
    assert cleared[1].label.mean() < cleared[0].label.mean() / 2


def test_the_gate_judges_on_rows_that_only_the_winner_then_learns_from(learned, lessons):
    assert [note for note, _ in lessons] == ["learned", *["judged"] * 3, "learned", "judged"]
    challenger, judged, _, _, winner, _ = (
        {row.tobytes() for row in features.numeric} for _, features in lessons
    )
    assert not judged & challenger
    assert judged | challenger <= winner


def test_the_same_seed_gives_the_same_and_labels_yet_to_come_change_nothing(learned, attack, bundle):
    history = attack[:-500]
    # Only one that was reviewed can be known within a day.
    at, reviewed = learned.retrainings[0].snapshot.at, ~np.isnan(learned.outcomes.verdict_times)
    unknown = history.transactions.times > np.where(reviewed, at, at - DAY)
    again = run(replace(history, labels=np.where(unknown, 1 - history.labels, history.labels)), bundle)
    assert again.retrainings[0].version == learned.retrainings[0].version
    # Until the next step of six hours, at which the first of those labels reach the profiles.
    rows = int(learned.period.rows.transactions.times.searchsorted(at + DAY // 4))
    assert learned.decisions["model_version"][rows - 1].as_py() == learned.retrainings[0].version
    assert again.decisions[:rows].equals(learned.decisions[:rows])


def test_a_challenger_that_is_no_better_is_rejected(attack, bundle, monkeypatch):
    def spoil(model, *_):
        ensemble = deepcopy(model.ensemble)
        ensemble.weights[-1].data.zero_()
        return replace(model, ensemble=ensemble)

    monkeypatch.setattr(job, "update", spoil)
    result = run(attack[:-500], bundle)
    assert [event.kind for event in result.retrainings] == ["rejected"]
    assert set(result.decisions["model_version"].to_pylist()) == {bundle.version}


def test_scenarios_are_costed_as_their_decisions_say(dubio, history_file, tmp_path):
    choices = "--capacity", "unlimited,2", "--label-delay", "7d,realistic:3d"
    summaries, rows = dubio(history_file, *A_FROZEN_WEEK, "--extra-reviews", "0", *choices)
    assert len({summary["name"] for summary in summaries}) == 4
    for summary in summaries:
        own = rows[rows.scenario == summary["name"]]
        amounts, stopped, fraud = own.amount.clip(lower=0), own.final_action == "decline", own.is_fraud == 1
        for figures, declined in (summary, own.action == "decline"), (summary["if_held"], stopped):
            assert figures["cost"] == pytest.approx(
                (amounts + 15)[fraud & ~declined].sum() + (amounts / 10 + 5)[declined & ~fraud].sum()
            )
            assert figures["false_declines"]["share"] == pytest.approx(declined[~fraud].mean())
        assert own.policy_version.str.startswith(summary["policy"]).all()
        assert summary["average_precision"] == pytest.approx(
            average_precision_score(fraud, own.fraud_probability)
        )
        judged = own.final_decided_by == "investigator"
        assert (stopped == fraud)[judged].all()
        assert (own.final_action == own.action)[~judged].all()
        assert (judged.sum() <= 15) == (summary["missed_deadlines"] > 0) == ("capacity 2" in summary["name"])
        for shown in (summary["name"], summary["policy_description"], f"{summary['cost']:,.0f}"):
            assert shown in (tmp_path / "report.html").read_text()
    assert summaries[0]["cost"] > summaries[0]["if_held"]["cost"]


def test_investigators_err_at_their_rate(dubio, history_file):
    many_reviews = "--review-budget", "none", "--audit-approvals", "0.6"
    _, rows = dubio(history_file, *A_FROZEN_WEEK, "--error-rate", "20%", *many_reviews)
    judged = rows[rows.final_decided_by == "investigator"]
    assert ((judged.final_action == "decline") != judged.is_fraud).mean() == pytest.approx(0.2, abs=0.03)


def test_too_few_labels_postpone_a_retraining(dubio, history_file):
    (summary,), _ = dubio(
        history_file, "--until", "2025-02-08", "--retrain-every", "5d", "--label-delay", "realistic:300d"
    )
    assert {event["outcome"] for event in summary["retrainings"]} == {"postponed"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label-delay", "soon"], "not a length of time"),
        (["--label-delay", "realistic:5d:wide"], "The spread"),
        (["--policy", "entropy,luck"], '"luck" is not'),
        (["--review-budget", "5"], "such as 0.01 or 1%"),
        (["--retrain-every", "0"], "say never"),
        (["--block-cards", "0"], "say never"),
        (["--challenge", "--policy", "entropy"], "cannot go with entropy"),
        (["--challenge", "--challenge-abandonment", "10"], "--challenge-abandonment is a share"),
        (["--capacity", "1,2,3", "--error-rate", "0,0.1,0.2"], "9 scenarios"),
    ],
)
def test_bad_options_are_named(model, history_file, flags, message, capsys):
    assert main(["replay", str(model), str(history_file), *flags]) == 2
    assert message in capsys.readouterr().err
