import json
import logging

import numpy as np
import pandas as pd
import pytest

from dubio import clock
from dubio.cli.app import main
from dubio.clock import DAY, HOUR
from dubio.feedback.ledger.ledger import Ledger
from tests.conftest import wait_until
from tests.deployment import feedback, scorer, send, server_flags
from tests.feedback.ledgers import label_rows, scored_rows


def pay_at_noon(ledger, days):
    for day in days:
        now = day * DAY + 12 * HOUR
        ledger.scored.append(scored_rows([day], day + 0.5), {}, now)
        ledger.labels.append(label_rows(day, day + 0.5), {}, now)


def expire(ledger, days):
    ledger.tidy(ledger.retention_start(ledger.now, days * DAY))
    facts = ledger.facts(ledger.snapshot())
    assert (facts.label == 1).all()
    return list(map(int, facts.transaction_id))


@pytest.mark.parametrize(
    ("days", "now", "retention", "start"),
    [
        ([1, 2, 3, 4, 5], 5.5, 3, 2.5),
        ([1, 2, 3, 4, 5], 5.5, 0.25, 5.25),
        ([1, 2, 3, 900], 900.5, 3, 1.5),
        ([1, 2, 3], 900.5, 2, 2),
        ([1, 2, 3, 900, 901, 902], 3.5, 2, 1.5),
        ([1, 900], 900.5, 3, 0),
    ],
    ids=["no gap", "hours", "a gap", "a clock past the traffic", "dates past the clock", "too few days"],
)
def test_retention_counts_only_days_that_had_traffic(ledger, days, now, retention, start):
    pay_at_noon(ledger, days)
    assert ledger.retention_start(int(now * DAY), int(retention * DAY)) == start * DAY


def test_stray_payments_on_many_days_age_nothing(ledger):
    ledger.scored.append(scored_rows(range(100, 600), 1.5), {}, 2 * DAY)
    pay_at_noon(ledger, range(2, 12))
    assert ledger.retention_start(ledger.now, 3 * DAY) == 0


def test_a_jump_ages_the_ledger_by_one_day_and_every_deletion_is_logged(ledger, caplog):
    caplog.set_level(logging.INFO, "dubio.feedback")
    pay_at_noon(ledger, [1, 2, 3, 900])
    assert (expire(ledger, 3), caplog.messages) == ([1, 2, 3, 900], [])

    first = [f"{table.storage}/{table.parts()[0].path}" for table in (ledger.scored, ledger.labels)]
    pay_at_noon(ledger, [901])
    assert expire(ledger, 3) == [2, 3, 900, 901]
    assert caplog.messages == [
        f"Retention deletes {path}: 1 rows dated 1970-01-02 12:00 to 1970-01-02 12:00 UTC." for path in first
    ]


def test_a_label_that_is_dated_too_early_stays_as_long_as_its_payment(ledger):
    pay_at_noon(ledger, range(100, 105))
    ledger.scored.append(scored_rows([105], 105.5), {}, 106 * DAY)
    ledger.labels.append(label_rows(105, 1), {}, 106 * DAY)
    pay_at_noon(ledger, [106])
    assert expire(ledger, 2) == [104, 105, 106]


def test_a_wall_clock_that_is_set_back_does_not_date_new_rows(ledger, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: 0)
    pay_at_noon(ledger, range(100, 105))
    assert expire(ledger, 2) == [102, 103, 104]


def test_todays_payments_do_not_expire_an_old_backfill(settings, history_file, history, model):
    def holds(rows):
        assert service.poll() is None
        return ledger.scored.mark.entries >= rows

    def pay(name):
        payment = {"timestamp": clock.stamp(today), "amount": 5, "card_id": "c"}
        send(settings, *((b"c", json.dumps(payment | {"transaction_id": f"{name}{n}"})) for n in range(60)))

    ledger, today, flags = Ledger(settings.ledger), clock.now(), ("--retrain-every", "never", "--no-cases")
    backfilled = int(np.sum(history.transactions.times < pd.Timestamp("2025-01-06").value // 10**6))
    assert main(["backfill", str(history_file), "--until", "2025-01-06", *server_flags(settings)]) == 0
    with scorer(settings, model):
        with feedback(settings, *flags) as service:
            wait_until(lambda: holds(backfilled) and ledger.now)
        # A new process does not wait half a minute for the partitions that get no payment.
        with feedback(settings, *flags) as service:
            pay("first")
            wait_until(lambda: holds(backfilled + 60) and ledger.now == today)
            pay("second")  # which are written once the service has acted on the new time
            wait_until(lambda: holds(backfilled + 120))
    facts = ledger.facts(ledger.snapshot())
    assert (len(facts), facts.label.count()) == (backfilled + 120, backfilled)
