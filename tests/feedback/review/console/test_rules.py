"""Rules and lists, by the pages and by the API."""

import html
import re
from datetime import timedelta

import pyarrow as pa
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from dubio.clock import DAY, stamp
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.rules import status, versions
from dubio.feedback.rules.surge import Surge
from dubio.models.reason_codes import ReasonCode
from dubio.stream.rules.definitions import Rule
from tests.feedback.ledgers import label_rows
from tests.feedback.review.console.browsing import check_looks

MARKUP = "<img src=x onerror=alert(1)>"
CARD = "4111111111111111"
RARE = {"when": "amount > 100000", "then": "decline", "mode": "live"}


@pytest.fixture
def cy(office):
    return office.hire("cy", "analyst")


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text.partition("<main>")[2])).split())


def stored(office):
    return {rule.name: rule for rule in office.do(versions.current).rulebook.rules}


def hidden_fields(response):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in found}


def test_a_mistake_is_shown_at_its_place_and_nothing_typed_is_lost(office, cy, browser_of, tool_of):
    typed = {"name": "big", "then": "review", "until": "2999-01-01", "note": MARKUP, "why": "a reason"}
    when = f"merchant_id = '{MARKUP}'\r\nAND amout > 5"
    for button in ("test", "live"):
        page = browser_of(cy).submit("/rulebook/editor", do=button, is_new="true", when=when, **typed)
        assert (page.status_code, "<img" in page.text) == (422, False)
        assert "\nAND <mark>amout</mark> &gt; 5</pre>" in page.text
        assert "line 2, column 5" in words(page).lower()
        assert 'Did you mean "amount"?' in words(page)
        assert all(f'value="{html.escape(value)}"' in page.text for value in typed.values())

    refusal = tool_of(cy).put("/rules/big", json=RARE | {"when": "amount > 1 AND amout > 5"})
    assert (refusal.status_code, refusal.json()["start"]) == (422, 15)
    assert tool_of(cy).put("/rules/big", json=RARE | {"untill": "2999-01-01"}).status_code == 422
    assert stored(office) == {}


def test_a_backtest_counts_what_the_ledger_holds_and_links_to_its_payments(cy, browser_of, tool_of, ledger):
    recent = ledger[~ledger.backfill & (ledger.timestamp >= ledger.timestamp.max() - timedelta(days=7))]
    hits, trial = recent[recent.amount > 300], {"when": "amount > 300", "then": "decline", "days": 7}
    tested = tool_of(cy).post("/rulebook/backtest", json=trial).json()
    assert (tested["payments"], tested["hit"]["payments"]) == (len(recent), len(hits))
    assert sum(day["hits"] for day in tested["days"]) == len(hits)

    browser = browser_of(cy)
    page = browser.submit("/rulebook/editor", is_new="true", **trial)
    assert f"All hits{len(hits)}{hits.amount.sum():,.2f} EUR" in words(page)
    example = re.search(r'href="/lookup\?id=([\w-]+)"', page.text)[1]
    assert example in set(hits.transaction_id)
    assert browser.get(f"/lookup?id={example}").url.path.startswith("/payments/")


def test_declining_much_genuine_traffic_takes_a_confirmation_by_every_way(
    office, cy, browser_of, tool_of, ledger
):
    browser, tool, broad = browser_of(cy), tool_of(cy), RARE | {"when": "amount > 20"}
    refusal = tool.put("/rules/broad", json=broad)
    assert (refusal.status_code, refusal.json()["backtests"][0]["needs_confirmation"]) == (409, True)
    asking = browser.submit("/rulebook/editor", name="broad", is_new="true", do="live", **broad)
    assert (asking.status_code, "that are genuine" in asking.text, stored(office)) == (409, True, {})

    assert (
        "Saved as version 1" in browser.submit(asking.url.path, confirmed="1", **hidden_fields(asking)).text
    )
    assert stored(office) == {"broad": Rule(name="broad", when="amount > 20", then="decline")}

    assert tool.put("/rules/broad", json=broad | {"mode": "shadow"}).json()["version"] == 2
    assert browser.submit("/rulebook/versions/1/restore").status_code == 409
    assert tool.post("/rulebook/versions/1/restore", json={"confirmed": True}).json()["version"] == 3
    assert stored(office)["broad"].mode == "live"


@pytest.mark.parametrize("then", ["approve", "review"])
def test_so_does_a_rule_that_switches_the_model_off_or_floods_the_queue(then, cy, tool_of, ledger):
    tool = tool_of(cy)
    assert tool.put("/rules/some", json=RARE | {"then": then}).json()["version"] == 1
    refusal = tool.put("/rules/some", json=RARE | {"when": "amount > 20", "then": then})
    assert (refusal.status_code, f"It would {then}" in refusal.json()["detail"]) == (409, True)


def test_versions_say_what_changed_and_a_stale_editor_overwrites_nothing(office, cy, browser_of, tool_of):
    browser, tool = browser_of(cy), tool_of(cy)
    tool.put("/rules/big", json=RARE | {"why": MARKUP})
    opened = hidden_fields(browser.get("/rules/big"))
    tool.put("/rules/big", json=RARE | {"when": "amount > 200000"})
    for fields in (opened, {"name": "big", "is_new": "true"}):
        page = browser.submit("/rulebook/editor", do="live", when="amount > 7", then="review", **fields)
        assert (page.status_code, "amount &gt; 7</textarea>" in page.text) == (409, True)

    browser.submit("/rulebook/editor", do="delete", name="big", then="decline")
    history = tool.get("/rulebook/versions").json()
    assert [one["differences"][0]["kind"] for one in history] == ["deleted", "changed", "added"]
    page = browser.get("/rulebook/versions")
    assert "big changed Decline live amount > 100000 Decline live amount > 200000" in words(page)
    assert "<img" not in page.text
    browser.submit("/rulebook/versions/1/restore", based_on=3)
    assert stored(office)["big"].when == "amount > 100000"


def test_with_a_second_approver_a_change_waits_for_somebody_else(office, cy, browser_of, tool_of):
    boss, browser = browser_of(office.hire("boss", "admin")), browser_of(cy)
    boss.submit("/admin/approval", needed="True")
    assert [tool_of(cy).put(f"/rules/{name}", json=RARE).json()["proposal"] for name in "ab"] == [1, 2]
    assert browser.submit("/rulebook/proposals/1/approve").status_code == 403
    assert ["/proposals/1/approve" in one.get("/rules").text for one in (browser, boss)] == [False, True]
    assert stored(office) == {}

    boss.submit("/rulebook/proposals/1/approve"), browser.submit("/rulebook/proposals/2/reject")
    assert (list(stored(office)), tool_of(cy).get("/rules").json()["pending"]) == (["a"], [])
    assert "cy, approved by boss" in boss.get("/rulebook/versions").text


def test_a_rule_is_called_live_only_once_the_scorers_have_been_told(office, cy, browser_of, tool_of):
    tool, names = tool_of(cy), ["live", "shadow", "warming", "trouble", "expired", "unsent"]
    more = {"shadow": {"mode": "shadow"}, "expired": {"until": stamp(office.time + DAY)[:10]}}
    for name in names:
        tool.put(f"/rules/{name}", json=RARE | more.get(name, {}))
    assert {rule["state"] for rule in tool.get("/rules").json()["rules"]} == {"unsent"}
    assert "do not reach the scorers" in browser_of(cy).get("/rules").text

    office.time += DAY
    told = status.Publication(version=5, warming=("warming",), trouble={"trouble": "It needs Redis."})
    office.do(status.write, replace(told, at=office.time))
    assert [rule["state"] for rule in tool.get("/rules").json()["rules"]] == names
    page = browser_of(cy).get("/rules").text
    assert ["It needs Redis." in page, "do not reach the scorers" in page] == [True, False]


@pytest.mark.usefixtures("settings")  # which knows the key for card tokens
def test_entries_are_added_paged_found_and_lifted_and_a_card_number_is_never_shown(
    office, cy, browser_of, tool_of
):
    browser, tool = browser_of(cy), tool_of(cy)
    browser.submit("/lists", name="staff", field="card_id")
    tool.post("/lists/staff/entries", json={"values": [f"c-{number}" for number in range(60)]})
    refused = browser.submit("/lists/staff/entries", values=f"{CARD}\r\nc-99", until="2001-01-01")
    assert (refused.status_code, "c-99</textarea>" in refused.text) == (422, True)
    added = browser.submit("/lists/staff/entries", values=f"{CARD}\r\n\r\n", why=MARKUP, until="2999-01-02")

    first = tool.get("/lists/staff/entries").json()
    second = tool.get("/lists/staff/entries", params={"before": first["entries"][-1]["revision"]}).json()
    assert len({one["value"] for one in first["entries"] + second["entries"]}) == 61
    assert (first["has_more"], second["has_more"]) == (True, False)
    assert (first["entries"][0]["author"], first["entries"][0]["until"]) == ("cy", "2999-01-02T00:00:00Z")

    found = browser.get("/lists/staff", params={"value": "4111 1111 1111 1111"})
    (revision,) = re.findall(r'name="revision" value="(\d+)"', found.text)
    for response in (refused, added, found, browser.get("/lists/staff/export")):
        assert not re.search("4111 ?1111", response.text)
    assert "<img" not in found.text
    assert "Lifted 1." in browser.submit("/lists/staff/lift", revision=revision).text
    assert "Nothing was lifted" in browser.submit("/lists/staff/lift", revision=revision).text
    assert tool.post("/lists/staff/lift", json={"values": ["c-1", "c-77"]}).json() == {"entries": 1}

    browser.submit("/lists/staff/action", then="approve")
    assert [(one["name"], one["then"], one["size"]) for one in tool.get("/lists").json()] == [
        ("fraud-cards", "decline", 0),
        ("staff", "approve", 59),
    ]
    assert browser.get("/rules/staff").url.path == "/lists/staff"


def test_an_investigator_may_block_a_card_and_lift_it(ana, browser_of, tool_of):
    assert "c-7" in browser_of(ana).submit("/lists/fraud-cards/entries", values="c-7").text
    assert tool_of(ana).post("/lists/fraud-cards/lift", json={"values": ["c-7"]}).json() == {"entries": 1}


DECLINED = {"action": "decline", "rule": "big", "policy_action": "approve", "rule_hits": ["big", "other"]}


@pytest.mark.parametrize(
    ("decision", "told"),
    [
        (
            DECLINED | {"route": "declined", "reason": "rule"},
            ["declined by the rule “big”", "would have approved it", "other also matched", "Declined by big"],
        ),
        (
            DECLINED | {"route": "review", "reason": "audit", "rule": "fraud-cards"},
            ["declined by the list “fraud-cards”", "drawn at random", "Sent to review as a spot check"],
        ),
        (DECLINED | {"route": "review", "reason": "rule"}, ["was sent to review by the rule “big”"]),
        (
            {"action": "challenge", "route": "challenge", "reason": "uncertain"},
            ["a challenge is likely to cost less", "Challenged by the model", "Failed the challenge"],
        ),
    ],
)
def test_a_payment_says_who_decided_it_and_gives_its_stored_codes(
    office, app, ana, browser_of, tool_of, decided, decision, told
):
    row = decided[-2:-1].to_pylist()[0] | decision | {"reason_codes": ["travel", "of-a-later-release"]}
    ledger, time = Ledger(office.settings.ledger), int(row["timestamp"].timestamp() * 1000)
    ledger.scored.append(pa.Table.from_pylist([row], decided.schema), {}, time)
    ledger.labels.append(label_rows(row["transaction_id"], time / DAY, source="authentication"), {}, time)
    app.state.explainer.renew_survey(), app.state.rulework.renew_survey()
    browser, tool = browser_of(ana), tool_of(ana)
    page = words(browser.get("/payments/0"))
    assert [one for one in [*told, ReasonCode.TRAVEL.sentence] if one not in page] == []
    assert "sure enough" not in page

    dossier = tool.get("/transactions", params={"id": row["transaction_id"]}).json()
    assert dossier["rule"] == decision.get("rule")
    assert [one["code"] for one in dossier["reason_codes"]] == row["reason_codes"]
    is_challenge = decision["route"] == "challenge"
    assert tool.get("/overview").json()["traffic"][0]["challenge"] == is_challenge
    assert ("Challenge 1" in words(browser.get("/overview"))) == is_challenge


def test_a_case_names_its_rule_before_the_ledger_has_it(office, ana, browser_of):
    office.open("t", reason="rule", decided_by="rule", rule="big", reason_codes=["rule"])
    page = words(browser_of(ana).get("/cases/1"))
    assert ["sent to review by the rule “big”" in page, ReasonCode.RULE.sentence in page] == [True, True]


def test_ticked_cases_and_a_surge_lead_to_the_editor_with_a_backtest(office, app, cy, browser_of, ledger):
    browser, largest = browser_of(cy), ledger[ledger.amount > ledger.amount.quantile(0.9995)].transaction_id
    for name in largest:
        office.decide(cy, office.open(name), True)
    ticks = re.findall(r'name="case" value="(\d+)"', browser.get("/settled").text)
    app.state.rulework.surge = Surge(since=0, reviews=41, usual=4, ids=list(largest))
    assert "A surge: 41 reviews" in words(browser.get("/"))
    for fields in ({"of": "selected", "case": ticks}, {"of": "surge"}):
        page = browser.submit("/rulebook/suggestion", **fields)
        assert f"of the {len(largest)} cases" in page.text
        assert "Back-test of" in page.text
        assert re.search(r"amount[^<]*</textarea>", page.text)
    assert stored(office) == {}


def test_a_suggestion_without_enough_cases_says_so(cy, browser_of, tool_of):
    for of in ("latest", "surge", "selected"):
        assert "A suggestion takes 5 cases" in browser_of(cy).submit("/rulebook/suggestion", of=of).text
    assert tool_of(cy).post("/rulebook/suggestion").json()["rule"] is None


def test_a_viewer_is_offered_no_change_of_a_rule_or_a_list(office, cy, tool_of, visit):
    (
        tool_of(cy).put("/rules/big", json=RARE),
        tool_of(cy).post("/lists/fraud-cards/entries", json={"values": ["c"]}),
    )
    office.do(versions.set_approval, office.hire("boss", "admin"), True)
    tool_of(cy).put("/rules/bigger", json=RARE)
    visit("/rules", office.hire("vi", "viewer"))
    for path in ("/rules", "/rules/big", "/rulebook/versions", "/lists", "/lists/fraud-cards"):
        expect((page := visit(path)).locator("h1")).not_to_have_text("That did not work")
        expect(
            page.locator("main [method=post] :is(button, input:not([type=hidden])):enabled")
        ).to_have_count(0)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_pages_of_rules_and_lists_look_right(office, cy, tool_of, ledger, visit):
    tool = tool_of(cy)
    tool.put("/rules/very-large", json=RARE | {"why": "Policy 12"})
    tool.put("/rules/very-large", json=RARE | {"when": "amount > 200000"})
    tool.post("/lists/fraud-cards/entries", json={"values": ["c-1", "c" * 64], "why": "Reported stolen"})
    office.do(versions.set_approval, boss := office.hire("boss", "admin"), True)
    tool.put("/rules/waiting", json=RARE)
    for path in ("/rules", "/rulebook/versions", "/lists", "/lists/fraud-cards"):
        check_looks(visit(path, boss), path.strip("/").replace("/", "-"))

    page = visit("/rules/very-large")
    page.get_by_label("Condition").fill("amount > 20")
    page.get_by_role("button", name="Back-test").click()
    expect(page.locator("#backtest")).to_be_visible()
    check_looks(page, "rule")
    page.get_by_role("button", name="Save as live").click()
    expect(page.get_by_role("heading", name="This change may do harm")).to_be_visible()
    check_looks(page, "confirmation")
