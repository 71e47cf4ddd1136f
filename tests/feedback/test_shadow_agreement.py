"""The shadow report, from cells written by hand."""

import json

import msgspec

from dubio.feedback.shadow.agreement import Agreement, Cell, Stance, Volume

APPROVED = Stance("approved", "approve", "certain", "m", "p")
CHALLENGED = Stance("challenge", "challenge", "uncertain", "m", "p")
BY_RULE = Stance("declined", "decline", "rule", "m", "p")


def test_a_challenged_fraud_is_neither_stopped_nor_missed():
    found = Agreement.of(
        [
            Cell(APPROVED, CHALLENGED, True, 2, 50),
            Cell(APPROVED, APPROVED, True, 1, 10),
            Cell(BY_RULE, APPROVED, None, 7, 70),
        ]
    )
    assert (found.routes["approved"]["challenge"], found.shadow.challenge_rate) == (2, 0.2)
    assert (found.shadow.frauds_challenged, found.shadow.frauds_missed) == (Volume(2, 50), Volume(1, 10))
    assert (found.shadow.frauds_stopped, found.live.frauds_missed) == (Volume(), Volume(3, 60))
    assert (found.other_route["model"], found.other_route["rule"]) == (2, 7)


def test_a_report_without_challenges_names_none():
    found = Agreement.of([Cell(APPROVED, APPROVED, True, 1, 10)])
    assert "challenge" not in json.dumps(msgspec.to_builtins(found))
