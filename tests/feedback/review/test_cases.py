import json
from datetime import datetime

import pytest

from dubio.clock import DAY, HOUR, MINUTE, stamp
from dubio.feedback.review import cases, queue
from dubio.feedback.review.auth import audit
from dubio.feedback.review.errors import ConflictError, MissingError
from dubio.feedback.review.messages import features_in
from dubio.feedback.review.queue import Filters
from dubio.models.policy.policy import Costs
from dubio.stream.dead_letters.letter import Refusal
from tests.feedback.review.reviews import review


def names(office, **filters):
    return [case.transaction_id for case in office.do(queue.waiting, Filters(**filters))]


def test_the_queue_weighs_expected_loss_against_the_deadline(office):
    office.open("small", amount=85, chance=0.1)  # 0.1 × (85 + 15)
    office.open("large", amount=985, chance=0.1)
    office.open("small and due", amount=85, chance=0.1, window=MINUTE)
    office.open("declined", amount=950, chance=0.8)  # 0.2 × (95 + 5)
    losses = {case.transaction_id: case.expected_loss for case in office.do(queue.waiting, Filters())}
    assert list(losses) == ["small and due", "large", "declined", "small"]
    assert list(losses.values()) == pytest.approx([10, 100, 20, 10])


def test_filters_and_search(office):
    office.open("a", card="c-9", merchant="Café 100%", amount=5)
    office.open("b", card="c-91", chance=0.9, reason="audit")
    office.open("c", card="4111111111111111", amount=50)
    assert names(office, search="CAFÉ") == names(office, search="%") == names(office, search="c-9") == ["a"]
    assert names(office, search="-9") == ["a", "b"]
    assert names(office, reason="audit") == names(office, action="decline") == ["b"]
    assert names(office, least_amount=50, action="approve") == ["c"]
    assert names(office, search="4111111111111111") == names(office, search="1111") == ["c"]
    office.open("d", merchant="c-9")
    assert names(office, search="c-9") == ["d", "a"]
    assert names(office, search="41111") == []  # or the hidden digits could be found one by one


def test_a_review_that_comes_twice_is_one_case_and_any_id_is_kept(office):
    ids = ["a\0b", "a\ufdd00b", "a\ufdd0", "💳" * 256]
    rows = [cases.case_row(*review(name, card="💳" * 256, merchant="ŉ" * 256), Costs()) for name in ids]
    office.do(cases.open_cases, rows + rows)
    office.do(cases.open_cases, rows)
    assert names(office) == ids
    assert office.do(queue.pulse).open_cases == 4


def test_a_verdict_in_time_is_the_final_decision_and_a_label(office, ana):
    case, first = office.open("t", card="c"), json.loads(review("t", card="c", now=office.time)[1])
    office.time += MINUTE
    office.decide(ana, case, True, fraud_type="card-testing", note="on 4111 1111 1111 1111")
    del first["transaction"]
    settled = {"route": "declined", "action": "decline", "decided_by": "investigator", "review_by": None}
    assert office.waiting("decisions.declined") == [first | settled | {"decided_at": stamp(office.time)}]
    (label,) = office.waiting("labels")
    assert datetime.fromisoformat(label.pop("timestamp")) == datetime.fromisoformat(stamp(office.time))
    assert label == {
        "transaction_id": "t",
        "is_fraud": True,
        "source": "investigator",
        "fraud_type": "card-testing",
    }
    assert office.do(audit.latest, 1)[0].detail == "card-testing: on •••• 1111"
    assert (names(office), office.do(queue.pulse).open_cases) == ([], 0)


@pytest.mark.parametrize("noticed", [True, False], ids=["settled", "merely overdue"])
def test_the_deadline_confirms_the_action_and_a_later_verdict_is_a_label_only(office, ana, noticed):
    case = office.open("t", chance=0.6)
    office.time += 4 * HOUR - 1
    assert office.do(cases.overdue) == []
    office.time += 1
    if noticed:
        office.do(cases.expire, office.do(cases.overdue))
    assert office.decide(ana, case, False).kind == "late"
    assert [(one["route"], one["decided_by"]) for one in office.waiting("decisions")] == [
        ("declined", "deadline")
    ]
    assert [label["is_fraud"] for label in office.waiting("labels")] == [False]


def test_a_correction_is_a_later_label_and_must_name_what_it_overrules(office, ana, ben):
    case = office.open("t")
    mistake = office.decide(ana, case, True, fraud_type="stolen-card")
    assert office.decide(ana, case, True, fraud_type="stolen-card") == mistake
    with pytest.raises(ConflictError, match="ana has already found this payment fraud"):
        office.decide(ben, case, False)
    office.time -= MINUTE  # another console's clock
    assert office.decide(ben, case, False, fraud_type="stolen-card", corrects=mistake.id).kind == "correction"
    with pytest.raises(ConflictError, match="ben has already"):
        office.decide(ana, case, True, corrects=mistake.id)

    first, second = office.waiting("labels")
    assert (second["is_fraud"], "fraud_type" in second) == (False, False)
    assert datetime.fromisoformat(second["timestamp"]) > datetime.fromisoformat(first["timestamp"])
    assert [decision["route"] for decision in office.waiting("decisions")] == ["declined"]


def test_a_verdict_on_a_history_that_is_played_back_is_dated_in_that_history(office, ana):
    case = office.open("t", timestamp="1970-03-01T10:00:00Z")
    office.time += 5 * MINUTE
    office.decide(ana, case, True)
    assert office.waiting("labels")[0]["timestamp"] == "1970-03-01T10:05:00Z"
    office.decide(ana, office.open("last week", timestamp=stamp(paid := office.time - 7 * DAY)), True)
    assert datetime.fromisoformat(office.waiting("labels")[1]["timestamp"]) == datetime.fromisoformat(
        stamp(paid)
    )


def test_the_backlog_by_age_and_a_feedback_service_that_is_away(office, ana):
    for name, minutes in (("a", 100), ("b", 60), ("c", 20), ("d", 10)):
        office.open(name)
        office.time += minutes * MINUTE
    backlog = office.do(queue.backlog)
    assert (backlog.by_age, backlog.due_within_an_hour) == ([1, 1, 1, 1], 1)
    office.decide(ana, 1, False)
    assert not office.do(queue.pulse).is_stalled
    office.time += 2 * MINUTE
    assert office.do(queue.pulse).is_stalled
    assert office.do(queue.backlog).settled_in_a_day == {"investigator": 1, "deadline": 0}
    office.time += DAY
    assert office.do(queue.backlog).settled_in_a_day == {"investigator": 0, "deadline": 0}


def test_an_unknown_case_is_named(office, ana):
    with pytest.raises(MissingError, match="no case 7"):
        office.decide(ana, 7, True)


def test_whatever_the_scorer_passes_on_unread_makes_a_case():
    key, message = review(
        "t", transaction={"amount": 1, "features": {"a": "x", "b": [1], "c": "HUGE", "d": None}}
    )
    message = message.replace(b'"HUGE"', b"1e999")
    assert cases.case_row(key, message, Costs())["amount"] == 1
    assert features_in(message) == {"a": "x", "b": "[1]", "c": "1e999", "d": None}


@pytest.mark.parametrize("fault", [{"review_by": None}, {"transaction": None}, {"entropy": "high"}], ids=str)
def test_what_could_not_be_settled_is_refused(fault):
    with pytest.raises(Refusal, match=next(iter(fault))):
        cases.case_row(*review("t", **fault), Costs())


@pytest.mark.parametrize(("is_fraud", "codes"), [(True, ["rule"]), (False, None)])
def test_a_final_decision_keeps_its_rule_and_an_approval_has_no_codes(office, is_fraud, codes):
    case = office.open("a", action="decline", decided_by="rule", rule="busy", reason_codes=["rule"])
    office.decide(office.hire("someone"), case, is_fraud)
    (final,) = office.waiting("decisions")
    assert (final["decided_by"], final["rule"], final.get("reason_codes")) == ("investigator", "busy", codes)
