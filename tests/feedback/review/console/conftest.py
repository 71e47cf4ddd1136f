import re
import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from dubio.clock import DAY
from dubio.errors import ServiceError
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from dubio.feedback.review.auth import credentials
from dubio.feedback.review.console.app import console
from dubio.feedback.review.console.guard import COOKIE
from dubio.feedback.review.console.rulework import RuleWork
from dubio.feedback.review.evidence.explanation import CaseExplainer
from dubio.feedback.review.evidence.precedents import Survey
from dubio.infra.settings import Settings
from tests.conftest import required
from tests.feedback.ledgers import as_scored, label_rows
from tests.feedback.review.console.browsing import SCREENS, served
from tests.feedback.review.reviews import Office

BROWSERS = (
    "chromium-headless-shell",
    "chromium",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
"""The first takes half the processor time of the others."""


@pytest.fixture
def office(request, tmp_path):
    """On the test's own Kafka, if the test asks for `settings`, and on each database for `database_url`."""
    asked = {
        name: request.getfixturevalue(name) for name in {"settings", "database_url"} & {*request.fixturenames}
    }
    settings = asked.get("settings") or Settings(home=tmp_path)
    with closing(Office(replace(settings, database=asked.get("database_url", settings.database)))) as office:
        yield office


@pytest.fixture
def app(office):
    return console(
        office, CaseExplainer(office.settings), RuleWork(office.settings, office), "http://testserver"
    )


@pytest.fixture
def stranger(app):
    return TestClient(app, follow_redirects=False)


@pytest.fixture
def browser_of(app, office):
    """A client with a session. Its `submit` sends a form as a page would."""

    def sign_in(account):
        client = TestClient(app, cookies={COOKIE: office.do(credentials.issue, "session", account.id)})
        csrf = re.search(r'name="csrf" value="(\w+)"', client.get("/lookup").text)[1]
        client.submit = lambda path, **fields: client.post(path, data=fields | {"csrf": csrf})
        return client

    return sign_in


@pytest.fixture
def tool_of(app, office):
    def connect(account):
        headers = {"Authorization": f"Bearer {office.do(credentials.issue, 'token', account.id)}"}
        return TestClient(app, "http://testserver/api/v1", headers=headers)

    return connect


@pytest.fixture(scope="session")
def decided(history, bundle):
    """The history as a scorer writes it. Its last payment is in another currency."""
    currencies = history.transactions.currencies.copy()
    currencies[-1] = "JPY"
    transactions = replace(history.transactions, currencies=currencies)
    return as_scored(replace(history, transactions=transactions), bundle, live_from=1000)


@pytest.fixture(scope="session")
def surveyed(decided, history, bundle, tmp_path_factory):
    """A ledger's folder and its survey, which take seconds to make."""
    ledger, batch, known = Ledger(tmp_path_factory.mktemp("ledger")), history.transactions, slice(0, -2000)
    ledger.scored.append(decided, {}, now := int(batch.times[-1]))
    ledger.labels.append(
        label_rows(batch.ids[known], batch.times[known] / DAY + 2, history.labels[known] == 1), {}, now
    )
    return ledger.folder, Survey.of(ledger, bundle)


@pytest.fixture
def ledger(office, app, surveyed, decided, history, bundle):
    """Its rows as a DataFrame. The console has surveyed it."""
    folder, app.state.explainer.survey = surveyed
    shutil.copytree(folder, office.settings.ledger, dirs_exist_ok=True)
    Registry(office.settings.registry).adopt(bundle, "The first.")
    return decided.to_pandas().assign(label=history.labels)


@pytest.fixture(scope="module")
def chromium():
    with required():
        if not (program := next(filter(None, map(shutil.which, BROWSERS)), None)):
            raise ServiceError("Chromium is not installed.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        expect.set_options(timeout=10_000)
        yield browser


@pytest.fixture
def page(chromium):
    with chromium.new_context(viewport=SCREENS["desktop"]) as context:
        context.set_default_timeout(10_000)
        yield context.new_page()


@pytest.fixture
def url(app, database_url):
    with served(app) as url:
        yield url


@pytest.fixture
def visit(page, url, office):
    """Open a page in Chromium, as the account that was last named. No script may fail."""

    def visit(path, account=None):
        if account:
            session = office.do(credentials.issue, "session", account.id)
            page.context.add_cookies([{"name": COOKIE, "value": session, "url": url}])
        page.goto(url + path)
        return page

    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    yield visit
    assert faults == []
