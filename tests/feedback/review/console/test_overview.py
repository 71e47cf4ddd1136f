"""The overview in Chromium, on ledgers whose figures are known."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from dubio.clock import DAY
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from tests.feedback.ledgers import label_rows, scored_rows
from tests.feedback.review.console.browsing import check_looks


@pytest.fixture
def overview(app, office, ana, visit):
    """Opens the overview of these payments and labels, as of a day."""

    def opened(now, payments, labels):
        ledger = Ledger(office.settings.ledger)
        for rows in payments:
            ledger.scored.append(rows, {}, int(now * DAY))
        for rows in labels:
            ledger.labels.append(rows, {}, 0)
        app.state.explainer.renew_survey()
        return visit("/overview", ana)

    return opened


def tile(page, name):
    return page.locator(".tile", has=page.get_by_text(name, exact=True))


def test_chargebacks_that_all_took_7_days_are_counted_and_timed_so(overview):
    ids, days = np.arange(1000), np.linspace(0, 0.04, 1000)
    page = overview(7.05, [scored_rows(ids, days)], [label_rows(ids, days + 7, ids % 25 == 0)])
    row = page.get_by_role("row", name="Chargeback").get_by_role("cell")
    expect(row).to_have_text(["Chargeback", "40", "7.0 days", "7.0 days", "7.0 days"])


def test_precision_says_which_payments_it_counts(overview):
    ids = np.arange(200)
    payments = scored_rows(ids, 1, declined=ids < 18, reviewed=(ids >= 9) & (ids < 18), chance=1)
    page = overview(20, [payments], [label_rows(ids, 8, (ids < 5) | (ids >= 165))])
    expect(page.locator("figure.declined")).to_contain_text("Declined 9")
    expect(tile(page, "Model precision")).to_contain_text(
        "27.8%estimated share of fraud among the 18 payments that it would decline, of which 9 went to review"
    )
    expect(tile(page, "Drift")).to_contain_text("too few scores")
    expect(tile(page, "Model recall")).to_contain_text("12.5%")


def test_one_event_is_serving_after_a_rollback(office, bundle, ana, visit):
    (registry := Registry(office.settings.registry)).adopt(bundle, "The first.")
    registry.promote(registry.add(replace(bundle, learner=None, distilled=None)), "federation", "", "root")
    registry.roll_back("ana", "A drill.")
    page = visit("/overview", ana)
    expect(page.get_by_role("listitem").filter(has_text="Serving")).to_have_count(1)
    expect(page.get_by_role("listitem").filter(has_text="Serving")).to_contain_text("A drill.")
    expect(page.get_by_text("No round's result")).to_be_visible()


def test_money_is_in_the_model_s_currency_and_adds_up(ledger, ana, visit, tool_of):
    live = ledger[~ledger.backfill & (ledger.amount > 0) & (ledger.currency != "JPY")]
    through = live[live.action == "approve"]
    is_reported = (through.index < len(ledger) - 2000) & (through.label == 1)
    missed = through.amount[is_reported].sum()

    page = visit("/overview", ana)
    expect(tile(page, "Fraud missed")).to_contain_text(f"{missed:,.2f} EUR")
    expect(tile(page, "Fraud rate by value")).to_contain_text(f"{through.amount.sum():,.2f} EUR")
    expect(page.locator("#left-out")).to_contain_text("are left out: 1.")
    bars = page.get_by_role("img", name="Fraud missed by day").locator("rect")
    expect(bars).to_have_count(through.timestamp[is_reported].dt.date.nunique())
    check_looks(page, "overview")

    days = tool_of(ana).get("/overview").json()["money"]["by_day"]
    assert days["2025-02-01"]["paid"] == pytest.approx(
        through.amount[through.timestamp.dt.strftime("%F") == "2025-02-01"].sum()
    )
