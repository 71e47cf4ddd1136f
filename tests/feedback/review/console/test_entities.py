"""The search, the page of an entity and groups of cases, in Chromium and in the API."""

import json

import pandas as pd
import pytest
from playwright.sync_api import expect

from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.review import claims
from dubio.feedback.rules import lists
from tests.feedback.review.console.browsing import check_looks, record
from tests.stream.batches import VISA_TOKEN

CARD, ADDRESS = "4111111111111111", "203.0.113.9"


def look_up(page, typed):
    page.get_by_label("Look up any id").fill(typed)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def listed(office, name):
    return [one.value for one in office.do(lists.entries, office.do(lists.get, name), 10)]


def attack(office, count, **more):
    for n in range(count):
        sent = {"amount": 1.5, "currency": "EUR", "features": {"ip": ADDRESS, "channel": "online"}}
        office.open(f"test-{n}", card=f"tested-{n}", transaction=sent, **more)


def test_customer_service_finds_a_decline_by_its_card_and_changes_nothing(office, visit, ledger, decided):
    declined = {"route": ["declined"], "action": ["decline"], "reason_codes": [["amount", "location"]]}
    record(office, decided, transaction_id=["refused"], card_id=[VISA_TOKEN], **declined)
    page = visit("/", office.hire("val", "viewer"))
    look_up(page, "4111 1111 1111 1111")
    assert "4111" not in page.url
    expect(page.locator("#payments tbody tr")).to_contain_text("Declined")
    expect(page.locator("#payments small.line")).to_have_count(2)
    expect(page.locator("main form")).to_have_count(0)


def test_a_card_is_blocked_and_unblocked_and_leads_to_its_device(office, ana, visit, ledger, history_file):
    sent = pd.read_parquet(history_file).set_index("transaction_id").loc[ledger.transaction_id]
    card = sent[sent.is_fraud == 1].dropna(subset="device_id").card_id.iloc[-1]
    own = sent[sent.card_id == card]
    page = visit("/", ana)
    look_up(page, f" {card} ")
    expect(page.get_by_text(f"{len(own)} payments in the ledger")).to_be_visible()
    page.get_by_label("Why").fill("Reported stolen")
    page.get_by_role("button", name="Block").click()
    expect(page.get_by_text("Blocked by fraud-cards")).to_be_visible()
    assert listed(office, "fraud-cards") == [card]
    check_looks(page, "card")
    page.get_by_role("button", name="Unblock").click()
    expect(page.get_by_text("Not on it.")).to_be_visible()
    assert listed(office, "fraud-cards") == []

    device = own[-50:].device_id.mode()[0]
    page.locator("#neighbours").get_by_role("link", name=device, exact=True).click()
    expect(page.get_by_text(f"{(sent.device_id == device).sum()} payments in the ledger")).to_be_visible()


@pytest.mark.parametrize("is_indexed", [False, True])
def test_the_api_pages_through_all_payments_of_any_entity(office, ana, tool_of, ledger, decided, is_indexed):
    ids = [f"t{n}" for n in range(120)]
    kept = [json.dumps({"LoginIP": "FE80::1", "colour": "red"})] * 120
    record(office, decided, transaction_id=ids, card_id=["a/b?"] * 120, merchant_id=["Shop"] * 120, kept=kept)
    if is_indexed:
        stored = Ledger(office.settings.ledger)
        stored.entity_index._behind = stored.payment_index._behind = 1
        stored.tidy(0)
        assert stored.entity_index.table.parts()
    tool = tool_of(ana)
    for path, query in (
        ("/cards/a%2Fb%3F", {}),
        ("/entities/merchant_id", {"value": "Shop"}),
        ("/entities/LoginIP", {"value": "fe80::1"}),
    ):
        pages = [tool.get(path, params=query).json()]
        while (before := pages[-1]["earlier"]) is not None:
            pages.append(tool.get(path, params=query | {"before": before}).json())
        assert sorted(one["transaction_id"] for page in pages for one in page["payments"]) == sorted(ids)
        assert (pages[0]["count"], len(pages)) == (120, 3)
    (match,) = tool.get("/search", params={"id": "FE80::1"}).json()
    assert match["entity"]["field"] == "loginip"
    assert [tool.get("/search", params={"id": one}).json() for one in ("red", "shop")] == [[], []]
    assert tool.get("/cards/nobody").status_code == 404


def test_an_id_of_several_things_offers_each(office, ana, visit, ledger, decided):
    record(office, decided, transaction_id=["1"], card_id=["1"], merchant_id=["1"])
    office.open("t")
    page = visit("/lookup?id=1", ana)
    expect(page.locator("main li")).to_have_text(["Transaction 1", "Case 1", "Card 1", "Merchant 1"])
    check_looks(page, "search")
    look_up(page, "#1")
    assert page.url.endswith("/cases/1")


def test_a_value_that_is_masked_is_in_no_link(office, ana, browser_of, ledger, decided):
    entry = record(office, decided, transaction_id=["t"], merchant_id=[CARD])
    browser = browser_of(ana)
    for page in (browser.get(f"/payments/{entry}"), found := browser.get(f"/lookup?id={CARD}")):
        assert CARD not in page.text + str(page.url)
    assert "<b>1</b> payment in the ledger" in found.text


def test_an_attack_is_settled_at_once_and_its_address_blocked(office, ben, visit, ledger, decided):
    ids = [f"test-{n}" for n in range(12)]
    record(office, decided, transaction_id=ids, **{"features.ip": [ADDRESS] * 12})
    attack(office, 12), office.open("unrelated", card="other")
    office.do(claims.claim, ben, 1)
    page = visit("/", office.hire("cy", "analyst"))
    expect(page.get_by_text("12 open cases for 18.00 EUR")).to_be_visible()
    page.get_by_role("link", name="Groups").click()
    check_looks(page, "groups")
    page.get_by_role("link", name="12 cases").click()
    check_looks(page, "group")
    page.get_by_label("Case 2", exact=True).uncheck()
    page.get_by_label("Fraud type").fill("card-testing")
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    page.get_by_role("button", name="Fraud").click()

    expect(page.get_by_text("10 cases are marked fraud.")).to_be_visible()
    expect(page.locator("#restored")).to_be_hidden()
    assert questions == ["Mark 10 cases fraud, and decline their payments?"]
    assert [(one["transaction_id"], one["route"]) for one in office.waiting("decisions")] == [
        (name, "declined") for name in ids[2:]
    ]
    check_looks(page, "group-settled")
    settled = page.url
    page.get_by_role("button", name="Block, in a new list").click()
    expect(page.get_by_text("Blocked by blocked-ip")).to_be_visible()
    assert listed(office, "blocked-ip") == [ADDRESS]
    page.goto(settled)
    page.get_by_role("button", name="Suggest a rule").click()
    expect(page.get_by_text("of the 10 cases")).to_be_visible()


def test_a_tool_settles_a_group_and_learns_what_was_left(office, ana, ben, tool_of):
    attack(office, 4)
    for name in "ab":
        office.open(name, card="x", reason="resembles-fraud", resembles=["f"], resembled_type="stolen-card")
    office.do(claims.claim, ben, 1), (tool := tool_of(ana))
    by_address, by_card = tool.get("/groups").json()
    assert (by_address["case_ids"], by_address["money"]) == ([1, 2, 3, 4], [{"amount": 6, "currency": "EUR"}])
    assert [(one["field"], one["value"]) for one in by_card["shared"]] == [
        ("card_id", "x"),
        ("resembled_type", "stolen-card"),
    ]
    office.decide(ben, 2, False)
    for _ in range(2):
        answer = tool.post("/verdicts", json={"case_ids": [1, 2, 3, 4, 99], "is_fraud": True}).json()
        assert [one["case_id"] for one in answer["given"]] == [3, 4]
        assert [one["case_id"] for one in answer["refused"]] == [1, 2, 99]
    assert len(office.waiting("decisions")) == 3
    assert tool.post("/verdicts", json={"case_ids": list(range(501)), "is_fraud": True}).status_code == 422


def test_a_note_for_one_group_is_not_offered_for_another(office, ana, visit):
    attack(office, 3), office.open("a", card="x"), office.open("b", card="x")
    page = visit("/group?field=ip&of=1", ana)
    page.get_by_label("Note").fill("All from one script")
    page.goto(page.url.replace("field=ip&of=1", "field=card_id&of=4"))
    expect(page.get_by_label("Note")).to_have_value("")
    page.goto(page.url.replace("field=card_id&of=4", "field=ip&of=1"))
    expect(page.get_by_label("Note")).to_have_value("All from one script")


def test_a_group_does_not_report_what_others_decided_meanwhile(office, ana, ben, visit):
    attack(office, 3), office.open("unrelated", card="other")
    page = visit("/group?field=ip&of=1", ana)
    office.decide(ana, 1, False), office.decide(ben, 4, True)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Genuine").click()
    expect(page.get_by_text("2 cases are marked genuine.")).to_be_visible()


@pytest.mark.parametrize("path", ["/", "/settled"])
def test_a_card_number_in_a_filter_stays_in_no_address(path, office, ana, browser_of):
    browser = browser_of(ana)
    assert browser.get(path, params={"search": CARD}).url.params["search"] == VISA_TOKEN
    browser.cookies.clear()
    signing_in = browser.get(path, params={"search": "4111 1111 1111 1111", "reason": "audit"})
    assert signing_in.url.params["then"] == f"{path}?reason=audit"
