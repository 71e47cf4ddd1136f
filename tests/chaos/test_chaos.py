"""A short schedule of `make chaos`, and the proof that its checker can fail."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.chaos import checker, traffic
from tests.chaos.cluster import running_cluster
from tests.chaos.stage import Stage, undisturbed

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="The full disk needs Linux."),
]

SHORT = [
    "Redis stopped",
    "scorer killed after the commit",
    "disk full under the ledger",
    "both: scorer paused after the commit, connections cut",
    "commit arrives late",
    "feedback killed",
    "Redis back with old data",
    "bundle damaged",
    "one broker of three lost",
]
FEWER_FETCHES = ("fetch.wait.max.ms=200",)
"""Records come as soon as ever, but idle consumers ask the brokers a quarter as often."""


@pytest.fixture(scope="module")
def endured(servers, tmp_path_factory):
    """Gives what the checker finds after some faults."""
    folder, messages = tmp_path_factory.mktemp("chaos"), traffic.messages(20_000, seed=0)
    model = traffic.card_model(folder, "quick")
    usual = undisturbed(servers, model, messages)

    def findings(cluster, name, faults, **options):
        cluster.settings = replace(cluster.settings, kafka=FEWER_FETCHES)
        stage = Stage(cluster, folder / name, model, seed=0, **options)
        stage.endure(messages, faults)
        return checker.check(stage.settings, usual, stage.verdicts)

    return findings


@pytest.mark.parametrize(
    ("sabotage", "fault", "breaches"),
    [
        ("transactions", "scorer killed before the commit", {("first decisions", "doubled")}),
        (
            "checkpoint",
            "scorer killed after the commit",
            {("card states", "wrong"), ("days of traffic", "wrong")},
        ),
    ],
)
def test_the_checker_fails_when_a_safeguard_is_switched_off(endured, servers, sabotage, fault, breaches):
    shared = SimpleNamespace(settings=servers, is_whole=lambda: True)  # these faults harm no server
    assert breaches <= checker.breaches(endured(shared, sabotage, [fault], sabotage=sabotage)).keys()


def test_faults_leave_nothing_lost_doubled_or_wrong(endured, native_programs, tmp_path):
    with running_cluster(tmp_path) as cluster:
        findings = endured(cluster, "disturbed", SHORT)
    assert checker.breaches(findings) == {}
    assert findings["final decisions"]["owed"] == 20_000
    assert all(counts["owed"] for counts in findings.values())
