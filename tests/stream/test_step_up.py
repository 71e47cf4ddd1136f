"""The third action: in `predict` and `evaluate`, and on Kafka."""

import json
from subprocess import PIPE

import pandas as pd
import pytest

from dubio.cli.app import main
from dubio.infra.kafka import clients
from dubio.infra.kafka.checks import check_topics
from dubio.infra.kafka.topics import Topic
from dubio.offline.publishing import publish, transaction_events
from tests.conftest import wait_until
from tests.deployment import decisions, read, scorer, service, wait_until_decided

BY_COST = "--review-budget", "none", "--threshold", "1e9"


@pytest.fixture
def dubio(model, history_file, capsys):
    def run(command, *flags):
        capsys.readouterr()
        period = [model, history_file, "--from", "2025-02-10"]
        assert main([command, *map(str, [*period, *flags]), "--json"]) == 0
        return capsys.readouterr().out

    return run


def test_challenges_are_chosen_and_counted_by_expected_cost_with_or_without_early_exit(
    dubio, history_file, tmp_path
):
    dubio("predict", "--challenge", *BY_COST, "--out", tmp_path / "cascade.parquet")
    dubio("predict", "--challenge", *BY_COST, "--exact", "--out", tmp_path / "exact.parquet")
    truth = pd.read_parquet(history_file, columns=["transaction_id", "amount", "is_fraud"])
    rows, exact = (
        pd.read_parquet(tmp_path / f"{name}.parquet").merge(truth) for name in ("cascade", "exact")
    )
    assert (rows.route == exact.route).mean() >= 0.999
    assert (rows.passes == 0).any()
    assert (exact.route == "challenge").sum() > 30

    def costs(fraud):
        approve, decline = fraud * (rows.amount.clip(0) + 15), (1 - fraud) * (rows.amount.clip(0) / 10 + 5)
        return pd.DataFrame(
            {"approve": approve, "decline": decline, "challenge": 0.2 + approve / 5 + decline / 10}
        )

    usual = (rows.amount >= 0) & exact.reason.isin(["certain", "uncertain"])
    assert (costs(exact.fraud_probability).idxmin(axis=1) == exact.action)[usual].all()
    summary, lost = json.loads(dubio("evaluate", "--challenge", *BY_COST)), costs(rows.is_fraud * 1)
    assert summary["cost"] == pytest.approx(sum(lost[one][rows.action == one].sum() for one in lost))
    assert summary["challenges"]["count"] == (rows.action == "challenge").sum()


def test_no_output_speaks_of_a_challenge_without_the_flag(dubio, tmp_path):
    printed = dubio("evaluate") + dubio("predict", "--out", tmp_path / "decisions.csv")
    assert "challenge" not in printed + (tmp_path / "decisions.csv").read_text()


def test_a_challenge_reaches_its_topic_which_only_step_up_needs(settings, model, history):
    name = Topic.CHALLENGE.named(settings)
    publish(settings, transaction_events(history.transactions[-200:]), 200)
    free = "--challenge-fee", 0, "--challenge-abandonment", "0.1%"
    with scorer(settings, model, "--challenge", *free, *BY_COST) as process:
        wait_until_decided(settings, process)
    challenges = [json.loads(record.value()) for record in read(settings, Topic.CHALLENGE)]
    assert {(one["route"], one["action"], one["review_by"]) for one in challenges} == {
        ("challenge", "challenge", None)
    }
    assert len({one["transaction_id"] for one in [*challenges, *decisions(settings)]}) == 200
    assert len(challenges) + len(decisions(settings)) == 200

    admin = clients.admin(settings)
    admin.delete_topics([name])[name].result()
    wait_until(lambda: name not in clients.cluster(settings).topics)
    publish(settings, transaction_events(history.transactions[-250:-200]), 50)
    with scorer(settings, model) as process:
        wait_until_decided(settings, process)
    assert len(challenges) + len(decisions(settings)) == 250
    assert "failed" not in {found.status for found in check_topics(settings, clients.cluster(settings))}
    for command in ("score", "feedback"):
        with service(settings, command, model, "--challenge", stderr=PIPE) as process:
            assert f"lacks the topics {name}" in process.stderr.read()
