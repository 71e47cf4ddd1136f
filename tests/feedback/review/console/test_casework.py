"""Working cases in Chromium, on each database."""

import csv
import io

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from dubio.clock import DAY, HOUR, MINUTE, SECOND
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.review import claims, verdicts
from dubio.feedback.review.auth import accounts, audit, passwords
from dubio.feedback.review.db.tables import outbox
from tests.feedback.ledgers import label_rows
from tests.feedback.review.console.browsing import SCREENS, check_looks, record

PASSWORD = "correct horse battery"


def press(page, key):
    """As a person who has read the page, and so after any bounce of the last key."""
    page.evaluate("sessionStorage.removeItem('decidedAt')")
    with page.expect_navigation():
        page.keyboard.press(key)


def shown(page):
    return int(page.title().split()[1]) if page.title().startswith("Case") else None


def judged(office):
    return sorted(office.do(verdicts.latest, range(1, 100)))


@pytest.mark.parametrize(("field", "typed"), [("card", "c-12"), ("card", "C-12"), ("merchant", "c-12")])
def test_a_search_for_a_whole_id_never_moves_on_to_a_longer_one(office, ana, visit, field, typed):
    office.open("a", **{field: "c-12"}), office.open("b", **{field: "c-123"})
    page = visit(f"/?search={typed}", ana)
    expect(page.locator("#pulse")).to_contain_text("1 matches, of 2 open")
    press(page, "n"), press(page, "f")
    expect(page.get_by_text("No case that matches is free")).to_be_visible()
    assert judged(office) == [1]


def test_next_takes_a_listed_case_and_the_controls_match_the_list(office, ana, visit):
    office.open("held", card="x", amount=900), office.open("declining", card="y", chance=0.9)
    page = visit("/", ana)
    press(page, "n")
    assert shown(page) == 1
    page.go_back()
    with page.expect_navigation():
        page.get_by_label("At the deadline").select_option("decline")
    page.go_back()
    expect(page.get_by_label("At the deadline")).to_have_value("")
    page.go_forward()
    expect(page.get_by_label("At the deadline")).to_have_value("decline")
    press(page, "n")
    assert shown(page) == 2


def test_a_card_that_was_skipped_and_then_claimed_is_worked_to_its_end_with_one_fraud_type(
    office, ana, visit
):
    office.open("a", card="x", amount=900), office.open("b", card="x", amount=1), office.open("c", card="y")
    office.do(claims.skip, ana, 1)
    page = visit("/cases/1", ana)
    press(page, "c")
    page.get_by_label("Fraud type").fill("stolen-card"), page.keyboard.press("Escape")
    press(page, "f")
    assert shown(page) == 2
    expect(page.get_by_label("Fraud type")).to_have_value("stolen-card")
    press(page, "f")
    assert shown(page) == 3
    expect(page.get_by_label("Fraud type")).to_have_value("")
    expect(page.locator("#restored")).to_be_hidden()


def test_a_verdict_is_called_unsent_until_it_is_sent(office, ana, visit):
    office.open("a", card="x")
    page = visit("/", ana)
    press(page, "n"), press(page, "f")
    expect(page.get_by_text("The verdict is stored, not yet sent.")).to_be_visible()
    expect(page.get_by_text("The payment is declined")).to_be_hidden()
    notice = page.url
    office.time += 11 * SECOND
    for path in ("/settled", "/cases/1", "/lists", "/overview", "/entities/card_id?value=x"):
        expect(visit(path).get_by_text("stored, not yet sent").first).to_be_visible()

    page.goto(notice)
    office.do(lambda turn: turn.sql.execute(delete(outbox)))
    expect(page.get_by_text("The payment is declined")).to_be_visible()
    expect(visit("/settled").get_by_text("not yet sent")).to_have_count(0)


def test_a_note_outlasts_the_session(office, ana, visit):
    passwords.accept(office, office.do(accounts.invite, "test", ana), "", PASSWORD)
    office.open("a")
    page = visit("/?least_amount=5", ana)
    press(page, "n")
    page.get_by_label("Note").fill("The holder called."), page.keyboard.press("Escape")
    office.time += 2 * HOUR
    press(page, "f")
    page.get_by_label("Name").fill("ana"), page.get_by_label("Password").fill(PASSWORD)
    press(page, "Enter")
    assert (shown(page), "least_amount=5" in page.url) == (1, True)
    expect(page.locator("#restored")).to_be_visible()
    press(page, "c")
    expect(page.get_by_label("Note")).to_have_value("The holder called.")
    press(page, "f")
    assert office.do(verdicts.latest, [1])[1].note == "The holder called."
    expect(visit("/cases/1").locator("#restored")).to_be_hidden()


def test_a_refused_verdict_says_that_it_was_not_saved(office, ana, ben, visit):
    office.open("a")
    page = visit("/", ana)
    press(page, "n")
    office.time += 11 * MINUTE
    office.decide(ben, 1, False)
    press(page, "f")
    expect(page.get_by_text("Your verdict was not saved. ben has already")).to_be_visible()


def test_an_open_page_tells_when_its_deadline_passes(office, ana, page, visit):
    office.open("a", window=5 * MINUTE)
    page.clock.install()
    visit("/cases/1", ana)
    expect(page.locator("#overdue")).to_be_hidden()
    page.clock.fast_forward(6 * MINUTE)
    expect(page.get_by_text("The deadline has passed")).to_be_visible()
    expect(page.locator("#due")).to_have_text("overdue")


def test_a_double_click_or_a_bouncing_key_decides_one_case(office, ana, page, visit):
    for name in "abcd":
        office.open(name, card=name)
    page.clock.set_fixed_time(1000)
    press(visit("/", ana), "n")
    with page.expect_navigation():
        page.get_by_role("button", name="Fraud").dblclick()
    page.keyboard.press("f")  # within the same instant
    expect(page.locator("#bounced")).to_be_visible()

    page.clock.set_fixed_time(1001)
    box = page.get_by_role("button", name="Fraud").bounding_box()
    page.mouse.move(box["x"] + 9, box["y"] + 9)
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)  # of a slow double click
    with page.expect_navigation():
        page.keyboard.press("g")
    assert [(one.case_id, one.is_fraud) for one in office.do(verdicts.latest, range(9)).values()] == [
        (1, True),
        (2, False),
    ]


def test_a_key_counts_even_before_the_page_has_loaded(office, ana, page, visit):
    office.open("a")
    page.add_init_script("""
        new MutationObserver((_, observer) => {
            if (!document.body || location.pathname !== "/") return;
            observer.disconnect();
            document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "n", bubbles: true }));
        }).observe(document, { childList: true, subtree: true })
    """)
    visit("/lookup", ana).get_by_role("link", name="Queue").click()
    expect(page.get_by_role("heading", name="Your verdict")).to_be_visible()


def test_amounts_have_the_models_currency_and_each_currencys_decimals(
    office, ana, visit, tool_of, ledger, decided, bundle
):
    entry = record(office, decided, transaction_id=["plain"], currency=[None], amount=[12.5])
    office.open("plain", amount=12.5, model_version=bundle.version)
    for currency in ("JPY", "KWD"):
        office.open(currency, transaction={"amount": 1250, "currency": currency})
    for amount in ("12.50 EUR", "1,250 JPY", "1,250.000 KWD"):
        expect(visit("/", ana).locator("#cases")).to_contain_text(amount)
    for path in ("/cases/1", f"/payments/{entry}"):
        expect(visit(path).locator("h1")).to_have_text("12.50 EUR")
    tool = tool_of(ana)
    dossier, exported = tool.get("/cases/1").json(), tool.get("/export").content.decode("utf-8-sig")
    told = dossier["case"], dossier["payment"], tool.post("/cases/1/claim").json()
    assert [one["currency"] for one in (*told, next(csv.DictReader(io.StringIO(exported))))] == ["EUR"] * 4


def test_a_chargeback_counts_whatever_the_verdict(office, ana, visit, ledger, decided):
    entry = record(office, decided, transaction_id=["t"], card_id=["x"])
    labels, day = Ledger(office.settings.ledger).labels, ledger.timestamp.max().timestamp() * SECOND / DAY
    labels.append(label_rows("t", day + 1, True), {}, 0)
    office.decide(ana, office.open("t", card="x"), False)
    labels.append(label_rows("t", day + 2, False, source="investigator"), {}, 0)
    for path in ("/cases/1", f"/payments/{entry}"):
        expect(visit(path, ana).get_by_text("The label that counts:")).to_contain_text("Fraud chargeback")
    expect(visit("/settled").locator("td").last).to_have_text("Fraud chargeback")
    expect(visit("/entities/card_id?value=x").locator("#payments td").last).to_have_text(
        "Fraud chargeback Genuine, investigator (does not count)"
    )


def test_a_burst_hides_neither_the_cards_usual_payments_nor_its_cases(office, ana, visit, ledger, decided):
    end = int(ledger.timestamp.max().timestamp()) * SECOND // DAY * DAY + HOUR
    times = [end - day * DAY for day in range(9, 0, -1)] + [end + n * SECOND for n in range(60)]
    ids, shops = [f"t{n}" for n in range(69)], ["baker"] * 9 + ["casino"] * 60
    record(office, decided, transaction_id=ids, timestamp=times, merchant_id=shops, card_id=["x"] * 69)
    for name in ids[9:]:
        office.open(name, card="x")
    page = visit("/cases/30", ana)
    recent = page.locator("section", has_text="The card's recent payments")
    expect(recent).to_contain_text("18 of 69")
    expect(recent.get_by_text("baker")).to_have_count(6)
    expect(page.locator("section", has_text="Also open on this card: 59").locator("tr")).to_have_count(59)


def test_a_payment_past_the_retention_is_said_to_be_gone(office, ana, visit, ledger):
    office.open("old", timestamp="2001-01-01T00:00:00Z"), office.open("new")
    expect(visit("/cases/1", ana).get_by_text("older than the ledger's retention")).to_be_visible()
    expect(visit("/cases/2").get_by_text("load the page again.", exact=False).last).to_be_visible()


def test_dates_in_the_wrong_order_are_refused(ana, visit):
    page = visit("/settled", ana)
    page.locator("[name=first]").fill("2026-03-02"), page.locator("[name=last]").fill("2026-03-01")
    page.get_by_role("button", name="Export cases").click()
    expect(page.get_by_text("is after the last")).to_be_visible()


def test_the_audit_trail_names_the_transaction_that_was_looked_at(office, ana, visit, ledger):
    with visit("/payments/2000", ana).expect_download():
        visit("/payments/2000").get_by_role("link", name="Export as CSV").click()
    name = ledger.transaction_id[2000]
    assert [(one.action, one.detail) for one in office.do(audit.latest, 2)] == [
        ("exported", name),
        ("looked up", name),
    ]


def test_all_of_a_case_is_in_sight_with_its_verdict_within_reach(office, ana, visit, ledger, decided):
    row, long = int(ledger.fraud_probability.idxmax()), "0b5f0b1c4e1a" * 8
    record(office, decided[: row + 1], transaction_id=[long], merchant_id=[long])
    office.decide(ana, office.open("settled", card=long, merchant=long), True, fraud_type="stolen-card")
    office.open(long, card=ledger.card_id[row], merchant=long)
    office.open("other", card=ledger.card_id[row], amount=1)
    page = visit("/", office.hire("Jürgen Weiß", "admin"))
    check_looks(page, "queue")
    press(page, "n")
    for size in SCREENS.values():
        page.set_viewport_size(size)
        expect(page.get_by_role("button", name="Fraud")).to_be_in_viewport(ratio=1)
    check_looks(page, "case")
    check_looks(visit(f"/payments/{len(ledger)}"), "payment")
    check_looks(visit("/settled"), "settled")
