"""The models in the console: the pages in Chromium, and the API on a real Kafka."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from dubio.cli.app import main
from dubio.errors import OutageError
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Event, Registry, Scores, StaleError
from dubio.feedback.review.auth import audit, credentials
from dubio.feedback.review.console.app import console
from dubio.feedback.review.console.rulework import RuleWork
from dubio.feedback.review.evidence.explanation import CaseExplainer
from dubio.feedback.rules import versions
from dubio.models.policy.policy import Policy
from dubio.stream.rollout.announcements import Announcer, Listener
from tests.conftest import wait_until
from tests.deployment import decisions, scorer, send, server_flags, wait_until_decided
from tests.feedback.retraining.test_promotion import shifted
from tests.feedback.review.console.browsing import check_looks
from tests.feedback.review.reviews import Office

SCORES = Scores(0.612, 0.705, 48, least_gain=0.021, champion_cost=5400, challenger_cost=4310.5)


@pytest.fixture
def registry(office, bundle, decided):
    """With a champion, and its latest 1,000 payments in the ledger."""
    (registry := Registry(office.settings.registry)).adopt(bundle, "The first.")
    registry.keep_policy(Policy(10, "expected-loss"))
    Ledger(office.settings.ledger).scored.append(decided[-1000:], {}, decided["timestamp"][-1].value)
    return registry


@pytest.fixture
def cy(office):
    return office.hire("cy", "analyst")


def winner(registry, bundle, logits=0.2):
    """A retrained model that waits."""
    retrained = replace(shifted(bundle, logits), origin=replace(bundle.origin, parent=bundle.version))
    why = "Retrained on schedule."
    event = Event(kind="waiting", version=registry.add(retrained), by="feedback", why=why, scores=SCORES)
    return registry.settle(event, bundle.version, automatic=False).version


def serving(registry, bundle, *logits):
    for version in (promoted := [winner(registry, bundle, one) for one in logits]):
        registry.promote(version, "someone", "Earlier.")
    return promoted


def announced(settings):
    with closing(Listener(settings)) as listener:
        return listener.bundle and listener.bundle.version


def trail(office):
    entries = office.do(audit.latest, 20)[::-1]
    return [(one.actor, one.action, one.detail) for one in entries if "model" in one.action]


def asked(based_on, why="Checked.", **more):
    return {"based_on": based_on, "why": why} | more


def test_an_analyst_tries_promotes_and_rolls_back(settings, office, registry, bundle, cy, visit):
    first, second = bundle.version, winner(registry, bundle)
    page = visit("/models", cy)
    expect(page.locator("#champion")).to_contain_text("The first.")
    page.get_by_role("link", name="Try on recent traffic").click()
    expect(page.locator("#gate")).to_contain_text("4,310.50 EUR")
    moved = page.locator("#moves td.number").all_inner_texts()
    assert sum(int(count.replace(",", "")) for count in moved) == 1000
    check_looks(page, "model-trial")

    page.get_by_label("Why").fill("<b>Better</b> on 4111 1111 1111 1111")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Promote").click()
    expect(page.get_by_role("status")).to_contain_text(f"told to run {second}")
    expect(page.locator("#champion")).to_contain_text("<b>Better</b> on •••• 1111")
    assert announced(settings) == second

    page.get_by_role("link", name="Roll back…").click()
    check_looks(page, "model-rollback")
    page.get_by_label("Why").fill("Too many declines")
    page.get_by_role("button", name="Roll back").dblclick()
    expect(page.locator("#champion")).to_contain_text("by cy, in the console")
    page.reload()
    expect(page.locator("#history").get_by_text("Serving")).to_have_count(1)
    check_looks(page, "models")

    page.get_by_label("Why").fill("The cause is found")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Lift the hold").click()
    expect(page.get_by_role("status")).to_contain_text("lifted")
    assert [(one.kind, one.by, one.login) for one in registry.read().events[2:]] == [
        (kind, "cy", "console:cy") for kind in ("promoted", "rolled-back", "lifted")
    ]
    assert announced(settings) == first
    assert trail(office) == [
        ("cy", "promoted a model", f"{second} in place of {first}: <b>Better</b> on •••• 1111"),
        ("cy", "rolled a model back", f"{second} to {first}: Too many declines"),
    ]


def test_a_stale_page_rolls_nothing_back_even_if_its_champion_serves_again(registry, bundle, cy, visit):
    _, seen = serving(registry, bundle, 0.1, 0.2)
    page = visit("/models/rollback", cy)
    registry.roll_back("ben", "")
    registry.promote(seen, "ben", "")
    page.get_by_label("Why").fill("Late")
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("main")).to_contain_text("changed since you looked, last by ben")
    assert registry.read().champion == seen


def test_a_viewer_reads_a_model_and_exports_a_card_that_needs_nothing_else(
    app, office, registry, bundle, visit, tmp_path
):
    (version,) = serving(registry, bundle, 0.2)
    app.state.explainer.renew_survey()
    page = visit("/models", office.hire("eve", "viewer"))
    expect(page.locator("#behind")).to_contain_text(bundle.version)
    expect(page.get_by_role("link", name="Roll back…")).to_have_count(0)
    page.locator("#champion h2 a").click()
    check_looks(page, "model")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export its model card").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)

    page.goto(file.as_uri())
    assert file.name == f"model-card-{version}.html"
    assert page.locator("script, link, [href], [src], form").count() == 0
    for words in (f"{bundle.origin.rows:,} payments", "0.705", "at least 0.021", "hour_of_day", "by someone"):
        expect(page.locator("main")).to_contain_text(words)
    expect(page.locator("#live")).to_contain_text("Fraud stopped")
    check_looks(page, "model-card")
    assert trail(office) == [("eve", "exported a model card", version)]


def test_a_promotion_waits_for_a_second_approver_and_a_rollback_does_not(
    settings, office, registry, bundle, cy, tool_of, visit
):
    office.do(versions.set_approval, boss := office.hire("boss", "admin"), True)
    version, other, tool = winner(registry, bundle), winner(registry, bundle, 0.1), tool_of(cy)
    assert tool.post(f"/models/{other}/promote", json=asked(1)).json()["result"] == "proposed"
    assert "reject that first" in tool.post(f"/models/{version}/promote", json=asked(1)).text
    assert tool.post(f"/models/{other}/reject", json=asked(1)).json()["result"] == "rejected"
    answers = [tool.post(f"/models/{version}/promote", json=asked(1)).status_code for _ in range(2)]
    assert (answers, registry.read().champion, announced(settings)) == ([200, 409], bundle.version, None)

    page = visit("/models", boss)
    page.get_by_role("link", name="Try it and approve").click()
    page.get_by_label("Why").fill("Agreed.")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Approve and promote").click()
    expect(page.locator("#champion")).to_contain_text("by cy, approved by boss")
    assert announced(settings) == version

    assert tool.post("/models/rollback", json=asked(2)).json()["champion"] == bundle.version
    again = tool_of(boss).post(f"/models/{version}/promote", json=asked(3))
    assert again.json()["result"] == "proposed"


def test_requests_at_the_same_moment_roll_back_once(settings, office, registry, bundle, cy, tool_of):
    second, _ = serving(registry, bundle, 0.1, 0.2)
    tool = tool_of(cy)
    with ThreadPoolExecutor(4) as threads:
        answers = threads.map(lambda _: tool.post("/models/rollback", json=asked(3)).status_code, range(4))
    assert (sorted(answers), registry.read().champion) == ([200, 409, 409, 409], second)
    assert len(trail(office)) == 1
    with pytest.raises(StaleError):  # as from another console
        registry.roll_back("ben", "", based_on=3)


def test_a_change_needs_a_reason_a_known_version_and_to_overrule_objections(
    settings, office, registry, bundle, cy, ana, tool_of
):
    path, tool = f"/models/{winner(registry, bundle, 8)}", tool_of(cy)
    assert "it declines" in tool_of(ana).get(f"{path}/trial").json()["objections"][0]
    assert tool_of(ana).post(f"{path}/promote", json=asked(1, force=True)).status_code == 403
    for address, sent, status in [
        (f"{path}/promote", asked(1), 409),
        (f"{path}/promote", asked(0, force=True), 409),
        (f"{path}/promote", asked(1, " ", force=True), 422),
        (f"{path}/promote", asked(1, forse=True), 422),
        (f"{path}/promote", {"why": "Unseen.", "force": True}, 422),
        (f"{path}/reject", asked(1), 409),
        (f"/models/{bundle.version}/promote", asked(1), 409),
        ("/models/support/promote", asked(1), 404),
        ("/models/rollback", asked(1), 422),
        ("/models/lift", asked(1), 422),
    ]:
        assert tool.post(address, json=sent).status_code == status, (address, sent)
    assert (registry.read().revision, trail(office)) == (1, [])
    assert tool.post(f"{path}/promote", json=asked(1, force=True)).json()["result"] == "announced"
    assert tool.get("/models").json()["serves_by"]["forced"]


def test_a_damaged_champion_is_shown_and_can_be_rolled_back(settings, registry, bundle, cy, browser_of):
    (version,) = serving(registry, bundle, 0.2)
    next((registry.folder / version).glob("*.safetensors")).write_bytes(b"")
    browser = browser_of(cy)
    assert all("is damaged" in browser.get(f"/models{end}").text for end in ("", f"/{version}/card"))
    assert "told to run" in browser.submit("/models/rollback", **asked(2)).text
    registry.remove(version)
    assert "have been deleted" in browser.get(f"/models/{version}").text


def test_a_change_that_kafka_does_not_take_is_audited_and_said_to_be_untold(
    settings, office, registry, bundle, cy, browser_of, monkeypatch
):
    def refuse(*_):
        raise OutageError("Kafka does not take a message for models.")

    serving(registry, bundle, 0.2)
    monkeypatch.setattr(Announcer, "bundle", refuse)
    assert "could not tell the scorers" in browser_of(cy).submit("/models/rollback", **asked(2)).text
    assert (registry.read().champion, len(trail(office))) == (bundle.version, 1)


def test_a_new_installation_has_its_pages(ana, browser_of):
    paths = "/models", "/models/rollback", "/models/x", "/models/x/trial", "/models/x/card"
    assert [browser_of(ana).get(path).status_code for path in paths] == [200, 200, 404, 404, 404]


def test_a_promotion_of_a_model_on_s3_reaches_the_scorers(settings, s3, bundle, capsys):
    def decided_by():
        payment = {"transaction_id": f"t{len(decisions(settings))}", "timestamp": 1_750_000_000, "amount": 5}
        send(settings, (b"card", json.dumps(payment).encode()))
        wait_until_decided(settings, process)
        return {one["model_version"] for one in decisions(settings)}

    (registry := Registry((settings := s3(settings)).registry)).adopt(bundle, "The first.")
    Announcer(settings).bundle(registry.folder / bundle.version, bundle.version)
    version = winner(registry, bundle)
    with closing(Office(settings)) as office, scorer(settings, None) as process:
        app = console(office, CaseExplainer(settings), RuleWork(settings, office), "http://testserver")
        token = office.do(credentials.issue, "token", office.hire("cy", "analyst").id)
        tool = TestClient(app, "http://testserver/api/v1", headers={"Authorization": f"Bearer {token}"})
        assert decided_by() == {bundle.version}
        assert tool.post(f"/models/{version}/promote", json=asked(1)).json()["result"] == "announced"
        wait_until(lambda: version in decided_by(), patience=60)
        assert "SHA-256" in tool.get(f"/models/{version}/card").text
    assert main(["models", "list", *server_flags(settings)]) == 0
    assert f"{version}  cy (login console:cy): Checked." in capsys.readouterr().out
