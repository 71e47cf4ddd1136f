import csv
import io
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest

from dubio.clock import DAY, stamp
from dubio.feedback.ledger.ledger import Ledger
from dubio.stream.batches import NAMES
from tests.feedback.ledgers import as_scored
from tests.stream.batches import VISA_TOKEN

MARKUP = "<img src=x onerror=alert(1)>"
CARD = "4111111111111111"


def rows(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_markup_stays_text_and_a_formula_stays_text_in_exports(office, browser_of):
    browser = browser_of(office.hire("boss", "admin"))
    office.open(MARKUP, card=MARKUP, merchant=MARKUP, reason=MARKUP)
    office.open("=1+1", merchant="@SUM(A1)", amount=-5)
    pages = [browser.get("/", params={"search": MARKUP}), browser.get("/lookup", params={"id": f"{MARKUP}?"})]
    browser.submit("/cases/1/verdict", is_fraud="true", fraud_type=MARKUP, note=MARKUP)
    browser.submit("/cases/2/verdict", is_fraud="false", note='=HYPERLINK("x")\n, é')
    for page in (*pages, *map(browser.get, ("/cases/1", "/settled", "/admin/audit"))):
        assert "<img" not in page.text
        assert "&lt;img src=x" in page.text

    _, row = rows(browser.get("/export"))
    assert (row["transaction_id"], row["merchant_id"], row["amount"]) == ("'=1+1", "'@SUM(A1)", "-5")
    assert row["verdict_note"] == '\'=HYPERLINK("x")\n, é'
    assert '\'=HYPERLINK("x")\n, é' in [entry["detail"] for entry in rows(browser.get("/admin/audit/export"))]


def test_a_card_number_is_never_shown(office, browser_of, tool_of):
    boss = office.hire("boss", "admin")
    browser, tool = browser_of(boss), tool_of(boss)
    office.open(
        "t", card=CARD, transaction={"amount": 1, "merchant_id": int(CARD), "features": {"pan": int(CARD)}}
    )
    shown = [browser.get("/"), browser.submit("/next"), tool.get("/queue")]
    browser.submit("/cases/1/verdict", is_fraud="true", note=f"card {CARD}", fraud_type=CARD)
    shown += [browser.get(path) for path in (f"/lookup?id={CARD}", "/settled", "/export")]
    shown += [tool.get(path) for path in ("/transactions?id=t", "/cases/1", "/admin/audit")]
    for response in shown:
        assert "•••• 1111" in response.text
        assert CARD not in response.text
    assert CARD not in tool.post("/cases/1/verdict", json={"is_fraud": CARD}).text


def test_a_card_is_found_by_its_number_which_is_not_repeated(office, ana, browser_of):
    office.open("sought", card=VISA_TOKEN)
    office.open("another", card="c")
    page = browser_of(ana).get("/", params={"search": "4111 1111 1111 1111"}).text
    assert ["/cases/1" in page, "/cases/2" in page, "4111" in page] == [True, False, False]


@pytest.mark.parametrize(
    "name", ["TX-20250302-100083", "4929000000000006", "0b5f0b1c-4111-1111-1111-1111aa5c7d10"]
)
def test_a_transaction_id_that_passes_the_luhn_check_is_given_whole(office, browser_of, tool_of, name):
    boss = office.hire("boss", "admin")
    browser, tool = browser_of(boss), tool_of(boss)
    office.open(name, card="c")
    for search in (name, name[3:]):
        assert [one["transaction_id"] for one in tool.get(f"/queue?search={search}").json()["cases"]] == [
            name
        ]
    assert f'value="{name}"' in browser.get("/", params={"search": name}).text
    assert name in browser.get("/cases/1").text
    assert tool.get("/transactions", params={"id": name}).json()["case"]["transaction_id"] == name
    assert tool.get("/admin/audit").json()[0]["detail"] == name

    browser.submit("/cases/1/verdict", is_fraud="true")
    assert [one["transaction_id"] for one in tool.get(f"/settled?search={name}").json()["cases"]] == [name]
    assert [row["transaction_id"] for row in rows(browser.get("/export"))] == [name]


def test_a_refused_verdict_keeps_its_note(office, ana, ben, browser_of):
    office.decide(ben, office.open("t"), False)
    page = browser_of(ana).submit("/cases/1/verdict", is_fraud="true", note="spoke to the holder")
    assert page.status_code == 409
    assert "ben has already found this payment genuine" in page.text
    assert "spoke to the holder</textarea>" in page.text


def test_the_export_takes_whole_days(office, ana, browser_of):
    days = []
    for name in "abc":
        office.time -= DAY
        office.open(name)
        days.append(stamp(office.time)[:10])
    office.time += 3 * DAY
    exported = browser_of(ana).get("/export", params={"first": days[1], "last": ""})
    assert [row["transaction_id"] for row in rows(exported)] == ["a", "b"]
    assert rows(browser_of(ana).get("/export", params={"last": "2001-01-01"})) == []


@pytest.mark.parametrize(
    ("path", "status"),
    [
        *(
            (path, 200)
            for path in ("/", "/settled", "/overview", "/account", "/?search=&action=&least_amount=")
        ),
        *((path, 200) for path in ("/rules", "/rulebook/versions", "/lists", "/lists/fraud-cards")),
        *((path, 404) for path in ("/rules/x", "/lists/x", "/lists/x/export")),
        *((path, 404) for path in ("/cases/1", "/payments/1", "/lookup?id=x", "/nowhere")),
        *((path, 422) for path in (f"/cases/{2**63}", "/?page=0", "/?least_amount=x", "/export?first=today")),
    ],
)
def test_a_new_installation_answers_with_a_page(ana, browser_of, path, status):
    response = browser_of(ana).get(path)
    assert (response.status_code, "Sign out" in response.text or path == "/nowhere") == (status, True)
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_a_request_past_the_limit_is_refused(stranger):
    assert stranger.post("/login", data={"name": "x" * 100_000}).status_code == 413


@pytest.mark.parametrize(("passes", "answerer"), [(0, "the small network"), (8, "8 passes of the ensemble")])
def test_an_auditor_sees_the_score_recomputed(ana, browser_of, ledger, bundle, passes, answerer):
    browser, row = browser_of(ana), ledger[(ledger.route == "approved") & (ledger.passes == passes)].iloc[-1]
    page = browser.get("/lookup", params={"id": f" {row.transaction_id}\t"})
    for words in (
        "Approved by the model",
        bundle.version,
        "Agrees",
        "How the members voted",
        "Likeness",
        answerer,
    ):
        assert words in page.text
    (exported,) = rows(browser.get(f"{page.url.path}/export"))
    assert float(exported["recomputed_probability"]) == pytest.approx(row.fraud_probability, abs=1e-5)
    assert "came as backfill" in browser.get("/payments/0").text
    assert "Traffic by route" in browser.get("/overview").text


def test_every_page_tells_of_a_broken_feed_while_it_lasts(office, app, ana, browser_of, history, bundle):
    def pages_after(transactions):
        rows = as_scored(replace(history[:1000], transactions=transactions), bundle, live_from=0)
        Ledger(office.settings.ledger).scored.append(rows, {}, int(transactions.times[-1]))
        app.state.explainer.renew_survey()
        return [browser.get(path).text for path in ("/", "/settled", "/lookup")]

    browser, sound = browser_of(ana), history.transactions[:1000]
    for page in pages_after(replace(sound, amounts=sound.amounts * 100)):
        assert "The feed is broken.</strong> “Amount” cannot be trusted" in page
    assert not any("The feed is broken" in page for page in pages_after(sound))


def test_unknown_profiles_are_told_apart_from_a_broken_feed(office, app, ana, browser_of, decided, history):
    rows, place = decided[-1:], decided.schema.get_field_index("degraded")
    rows = rows.set_column(place, "degraded", pa.array([["profiles"]], NAMES))
    Ledger(office.settings.ledger).scored.append(rows, {}, int(history.transactions.times[-1]))
    app.state.explainer.renew_survey()
    case, browser = office.open(history.transactions.ids[-1]), browser_of(ana)
    for page in (browser.get(f"/cases/{case}").text, browser.get("/payments/0").text):
        assert "Profiles are unknown.</strong>" in page
        assert ">Profiles unknown</span>" in page
        assert "The feed is broken" not in page


def test_a_case_shows_its_device_and_address_and_its_profiles_in_words(
    office, ana, browser_of, ledger, history_file
):
    sent = pd.read_parquet(history_file).dropna(subset="device_id").iloc[-1]
    page = browser_of(ana).get(f"/cases/{office.open(sent.transaction_id)}").text
    for caption, field in (("Device", "device_id"), ("IP address", "ip")):
        assert f'<dt>{caption}</dt><dd><a href="/entities/{field}?value={sent[field]}"' in page
    assert "Earlier payments on this card, 7 days" in page
