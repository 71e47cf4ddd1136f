"""A short schedule of `make chaos`, and the proof that its checker can fail."""

import sys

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


@pytest.fixture(scope="module")
def endured(native_programs, tmp_path_factory):
    """Gives what the checker finds after some faults."""
    folder, messages = tmp_path_factory.mktemp("chaos"), traffic.messages(20_000, seed=0)
    with running_cluster(folder) as cluster:
        model = traffic.card_model(folder)
        usual = undisturbed(cluster, model, messages)

        def findings(name, faults, **options):
            stage = Stage(cluster, folder / name, model, seed=0, **options)
            stage.endure(messages, faults)
            return checker.check(stage.settings, usual, stage.verdicts)

        yield findings


@pytest.mark.parametrize(
    ("sabotage", "fault", "breach"),
    [
        ("transactions", "scorer killed before the commit", ("first decisions", "doubled")),
        ("checkpoint", "scorer killed after the commit", ("card states", "wrong")),
    ],
)
def test_the_checker_fails_when_a_safeguard_is_switched_off(endured, sabotage, fault, breach):
    assert breach in checker.breaches(endured(sabotage, [fault], sabotage=sabotage))


def test_faults_leave_nothing_lost_doubled_or_wrong(endured):
    findings = endured("disturbed", SHORT)
    assert checker.breaches(findings) == {}
    assert findings["final decisions"]["owed"] == 20_000
    assert all(counts["owed"] for counts in findings.values())
