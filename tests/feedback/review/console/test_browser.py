"""The fraud team in real Chromium, with scorer, feedback service and console on real Kafka."""

import json
import re
from contextlib import closing

import pandas as pd
from playwright.sync_api import expect

from dubio.cli.app import main
from dubio.demo.card_tests import card_tests
from dubio.feedback.review.auth import credentials
from dubio.feedback.review.console.guard import COOKIE
from dubio.infra.kafka.topics import Topic
from dubio.infra.local.ports import free_ports
from dubio.offline.publishing import transaction_events
from dubio.offline.reading import read_history
from tests.conftest import wait_until
from tests.deployment import (
    decisions,
    feedback,
    read,
    scorer,
    send,
    server_flags,
    service,
    wait_until_decided,
)
from tests.feedback.review.reviews import Office

PASSWORD = "correct horse battery"
MARKUP = "<img src=x onerror=alert(1)>"


def pay(settings, name, amount):
    """Without its features, a payment goes to review."""
    payment = {"timestamp": "2025-02-02T10:00:00Z", "amount": amount, "card_id": "c", "merchant_id": MARKUP}
    send(settings, ("c", json.dumps(payment | {"transaction_id": name})))


def messages(settings, topic, **fields):
    return [
        one
        for record in read(settings, topic)
        if (one := json.loads(record.value())).items() >= fields.items()
    ]


def test_an_investigator_signs_in_claims_and_decides_by_keyboard(settings, model, page, capsys):
    expect.set_options(timeout=90_000)

    def press(key):
        page.wait_for_function(
            "() => !document.documentElement.dataset.sent && !(Date.now() - sessionStorage.decidedAt < 500)"
        )
        page.keyboard.press(key)

    def sign_in(link, name=None):
        page.goto(link)
        if name:
            page.get_by_label("Name").fill(name)
        page.get_by_label("New password").fill(PASSWORD)
        page.get_by_label("The same again").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Queue")).to_be_visible()

    requests, faults = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    with (
        service(settings, "console", "--port", *free_ports(1), "--json") as console,
        scorer(settings, model),
        feedback(settings, model, "--retrain-every", "never"),
    ):
        started = json.loads(console.stdout.readline())
        sign_in(started["invitation"], "Ana")
        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Name").fill("ana")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")

        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        pay(settings, "large", 5000), pay(settings, "small", 5)
        expect(page.locator("tbody tr", has_text=MARKUP)).to_have_count(2)  # with no reload
        wait_until(lambda: "/payments/" in page.request.get(f"{started['url']}/lookup?id=small").url)

        press("n")
        expect(page.get_by_role("heading", name="5,000.00")).to_be_visible()
        for words in ("The payment came without “", "How the members voted", "Also open on this card"):
            expect(page.get_by_text(words)).to_be_visible()
        press("t"), page.keyboard.type("stolen-card"), press("Enter")
        press("m"), page.keyboard.type(f"forged signs {MARKUP}"), press("Escape")
        press("Control+g"), press("f"), page.keyboard.press("f")

        expect(page.get_by_role("heading", name="5.00")).to_be_visible()
        press("g")
        expect(page.get_by_text("No case is free")).to_be_visible()
        page.get_by_role("link", name="Correct it").click()
        press("f"), press("c")  # nothing is corrected until that is opened
        expect(page.get_by_role("button", name="Fraud")).to_be_visible()
        press("f")
        expect(page.get_by_text("corrected to fraud")).to_be_visible()
        page.goto(f"{started['url']}/cases/1")
        expect(page.locator("q")).to_have_text(f"stolen-card: forged signs {MARKUP}")

        wait_until(lambda: len(messages(settings, Topic.LABELS)) == 3)
        wait_until(lambda: messages(settings, Topic.APPROVED) and messages(settings, Topic.DECLINED))

        port = re.search(r"\d+$", started["url"])[0]
        capsys.readouterr()
        assert main(["console", "--reset", "ana", "--port", port, "--json", *server_flags(settings)]) == 0
        sign_in(json.loads(capsys.readouterr().out)["invitation"])

    for topic, name in ((Topic.DECLINED, "large"), (Topic.APPROVED, "small")):
        assert [(one["transaction_id"], one["decided_by"]) for one in messages(settings, topic)] == [
            (name, "investigator")
        ]
    assert (
        len(messages(settings, Topic.LABELS, transaction_id="large", is_fraud=True, fraud_type="stolen-card"))
        == 1
    )
    assert [one["is_fraud"] for one in messages(settings, Topic.LABELS, transaction_id="small")] == [
        False,
        True,
    ]
    assert console.returncode == 0
    assert faults == []
    assert all(url.startswith(started["url"]) for url in requests)


def test_an_analyst_stops_card_testing_with_a_suggested_rule(settings, model, history_file, page):
    def stream(payments):
        send(
            settings, *((record.key, record.value) for _, record in transaction_events(payments.transactions))
        )
        wait_until_decided(settings)
        ids = set(payments.transactions.ids)
        return [one for one in decisions(settings) if one["transaction_id"] in ids]

    def click(name):
        page.get_by_role("button", name=name, exact=True).click()

    usual = pd.read_parquet(history_file)
    start = usual.timestamp.iloc[-150]
    tests = card_tests(usual, start, pd.Timedelta(minutes=40), 120)
    history = read_history([pd.concat([usual[-2500:], tests]).sort_values("timestamp", ignore_index=True)])
    places = pd.Index(history.transactions.ids).get_indexer(tests.transaction_id)
    with closing(Office(settings)) as office:
        session = office.do(credentials.issue, "session", office.hire("cy", "analyst").id)

    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    with (
        service(settings, "console", "--port", *free_ports(1), "--json") as console,
        scorer(settings, model),
        feedback(settings, model, "--retrain-every", "never"),
    ):
        assert not any("rule" in one for one in stream(history[: places[40]]))
        labels = [
            {"transaction_id": name, "is_fraud": True, "source": "chargeback", "timestamp": time.isoformat()}
            for name, time in tests[["transaction_id", "timestamp"]][20:40].itertuples(index=False)
        ]
        send(settings, *((one["transaction_id"], json.dumps(one)) for one in labels), topic=Topic.LABELS)
        url = json.loads(console.stdout.readline())["url"]
        page.context.add_cookies([{"name": COOKIE, "value": session, "url": url}])
        wait_until(lambda: "<b>20</b> values" in page.request.get(f"{url}/lists/fraud-cards").text())

        page.goto(f"{url}/rules")
        click("Suggest a rule")
        expect(page.get_by_text("of the 20 cases")).to_be_visible()
        condition = page.get_by_label("Condition")
        suggested = condition.input_value()
        condition.fill(f"amout > 0 AND {suggested}"), page.get_by_label("Name").fill("card-testing")
        click("Back-test")
        expect(page.locator("mark")).to_have_text("amout")
        expect(condition).to_be_focused()
        for _ in "amout > 0 AND ":  # the cursor stands at the mistake
            page.keyboard.press("Delete")
        click("Back-test")
        expect(page.get_by_role("heading", name="Back-test of card-testing")).to_be_visible()
        click("Make live")
        expect(page.locator("tr", has_text="card-testing").get_by_text("Live", exact=True)).to_be_visible()

        # The attack goes on while the announcement is on its way to the scorer.
        for told in range(41, 60):
            if any(
                one.get("rule") == "card-testing" for one in stream(history[places[told - 1] : places[told]])
            ):
                break
        later = {one["transaction_id"]: one for one in stream(history[places[told] :])}

    attack = [later.pop(name) for name in tests.transaction_id[told:]]
    assert {(one["action"], one["decided_by"], one.get("rule")) for one in attack} == {
        ("decline", "rule", "card-testing")
    }
    assert len(later) > 100
    assert "card-testing" not in {one.get("rule") for one in later.values()}
    assert faults == []
