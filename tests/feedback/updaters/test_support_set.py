from dataclasses import replace

import pytest

from dubio.clock import DAY
from dubio.feedback.ledger.accusations import Accusations
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.updaters.support_set import OLDEST, SupportSetUpdater
from tests.feedback.ledgers import backfill, label_rows, scored_rows


def test_the_latest_frauds_are_those_whose_best_label_stands_with_any_type_that_was_given(ledger):
    ledger.scored.append(scored_rows(list("abcde"), [1, 2, 3, 4, 5]), {}, 5 * DAY)
    ledger.labels.append(
        label_rows(list("abcd"), 5, source="investigator", fraud_type="skimming"), {}, 5 * DAY
    )
    # From a chargeback without a type, a refusal, and a label that is dated after the ledger's time.
    ledger.labels.append(label_rows(list("bce"), [5, 5, 9], is_fraud=[True, False, True]), {}, 5 * DAY)
    frauds = Accusations(ledger, OLDEST, 10).follow(ledger.snapshot(62 * DAY)).query("is_fraud")
    assert frauds[["transaction_id", "fraud_type"]].fillna("").to_numpy().tolist() == [
        ["e", ""],
        ["d", "skimming"],
        ["b", "skimming"],
    ]


def test_a_label_that_comes_before_its_payment_counts_once_that_has_come(ledger):
    ledger.labels.append(label_rows(["a", "b"], 1), {}, DAY)
    accusations = Accusations(ledger, OLDEST, 10)
    assert accusations.follow(ledger.snapshot()).empty
    ledger.scored.append(scored_rows(["a", "b"], [1, 300]), {}, DAY)
    assert accusations.follow(ledger.snapshot()).query("is_fraud").transaction_id.tolist() == ["b", "a"]


@pytest.fixture
def rows(history, bundle, ledger):
    backfill(ledger, history[:3000], bundle, labelled=False)
    return history[:3000].transactions


def test_the_support_set_follows_the_labels_and_their_withdrawal(ledger, bundle, rows):
    support_updater, now = SupportSetUpdater(ledger, bundle, share=0.01), ledger.now
    assert support_updater.support(now) is None
    ledger.labels.append(label_rows(rows.ids[[10, 20]], now / DAY), {}, now)
    assert (support := support_updater.support(now)).cases.ids.tolist() == rows.ids[[20, 10]].tolist()

    ledger.labels.append(label_rows(rows.ids[30], now / DAY, is_fraud=False), {}, now)
    assert support_updater.support(now) is support
    for withdrawn, left in ((20, [rows.ids[10]]), (10, None)):
        ledger.labels.append(label_rows(rows.ids[withdrawn], now / DAY + 1, is_fraud=None), {}, now)
        assert ((support := support_updater.support(now)) and support.cases.ids.tolist()) == left


def test_a_fraud_with_a_stray_date_stays_out_of_the_support_set(ledger, bundle, rows):
    ledger.scored.append(scored_rows(["stray"], [ledger.now / DAY + 300]), {}, now := ledger.now)
    ledger.labels.append(label_rows(["stray", rows.ids[10]], now / DAY), {}, now)
    assert SupportSetUpdater(ledger, bundle, share=0.01).support(now).cases.ids.tolist() == [rows.ids[10]]


def test_the_latest_rows_are_those_dated_last_though_others_arrived_after_them(ledger):
    assert ledger.latest_entries(3).tolist() == []
    for ids, days in (("abc", [1, 6, 8]), ("de", [7, 100_000]), ("fg", [2, 3])):
        ledger.scored.append(scored_rows(list(ids), days), {}, 8 * DAY)
    assert ledger.latest_entries(3).tolist() == [1, 3, 2]
    assert ledger.latest_entries(10).tolist() == [0, 5, 6, 1, 3, 2]


def test_the_threshold_does_not_depend_on_the_order_in_which_a_backlog_was_read(history, bundle, tmp_path):
    older, newer, thresholds = history[:5000], history[5000:15_000], []
    for name, parts in (("in order", [older, newer]), ("the older last", [newer, older])):
        ledger, now = Ledger(tmp_path / name), int(newer.transactions.times[-1])
        for part in parts:
            backfill(ledger, part, bundle, labelled=False)
        ledger.labels.append(label_rows(newer.transactions.ids[-10:], now / DAY), {}, now)
        thresholds.append(SupportSetUpdater(ledger, bundle, share=0.01).support(now).threshold)
    assert thresholds[0] == pytest.approx(thresholds[1], abs=1e-4)


def test_without_a_share_or_a_learner_there_is_no_support_set(ledger, bundle, rows, caplog):
    ledger.labels.append(label_rows(rows.ids[:10], ledger.now / DAY), {}, ledger.now)
    assert SupportSetUpdater(ledger, bundle, share=0).support(ledger.now) is None
    assert SupportSetUpdater(ledger, replace(bundle, learner=None), share=0.01).support(ledger.now) is None
    assert "no few-shot learner" in caplog.text
