import re
from typing import get_args

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from dubio.clock import MINUTE
from dubio.feedback.review.auth import accounts, audit, credentials
from dubio.feedback.review.console.guard import COOKIE, csrf_token

OPEN = {"/login", "/health"}
SIGNING_IN = re.compile("/(login|invitation|entrance|health)")
RANKS = ["payments", "viewer", "investigator", "analyst", "admin"]
PASSWORD = "correct horse battery"


def routes(app):
    """Every method and path that the app has, with 1 for each parameter."""
    found = [(method, route.path) for route in iter_route_contexts(app.routes) for method in route.methods]
    return [(method, re.sub(r"{\w+}", "1", path)) for method, path in found]


@pytest.fixture
def boss(office):
    office.open("t")
    return office.hire("boss", "admin")


def test_every_route_but_login_and_health_refuses_a_stranger(app, office, boss, stranger):
    office.do(accounts.invite_first_admin)
    before, guarded = office.do(audit.latest, 10), [route for route in routes(app) if route[1] not in OPEN]
    for method, path in guarded:
        response = stranger.request(method, path)
        if path.startswith(("/api/", "/login/", "/invitation/", "/entrance/")):
            assert response.status_code == (401 if path.startswith("/api/") else 403), path
        else:
            assert (response.status_code, response.headers["location"][:6]) == (303, "/login"), path
    assert len(guarded) > 75
    assert office.do(audit.latest, 10) == before
    assert [stranger.get(path).status_code for path in OPEN] == [200, 200]


def least_role(method, path):
    """As the manual has it. Each parameter is 1, so no list here is `fraud-cards`."""
    path = path.removeprefix("/api/v1")
    if path.startswith("/admin/"):
        return "admin"
    if method == "GET":
        return "analyst" if path == "/rulebook/editor" else "viewer"
    if path.startswith(("/account/", "/logout", "/lookup")):
        return "viewer"
    return "analyst" if re.search("^/(rule|models)|/lists", path) else "investigator"


@pytest.mark.parametrize("role", get_args(accounts.Role))
def test_each_role_is_refused_exactly_the_routes_above_it(app, office, boss, role):
    account = office.hire("cy", role)
    session, token = (office.do(credentials.issue, kind, account.id) for kind in ("session", "token"))
    client = TestClient(
        app, cookies={COOKIE: session}, headers={"Authorization": f"Bearer {token}"}, follow_redirects=False
    )

    def is_refused(method, path):
        is_form = method != "GET" and not path.startswith("/api/")
        response = client.request(method, path, data={"csrf": csrf_token(session)} if is_form else None)
        is_sent_away = response.headers.get("location", "").startswith("/login")
        return response.status_code in (401, 403) or (is_sent_away and "set-cookie" not in response.headers)

    # Signing out comes last.
    guarded = sorted(
        (one for one in routes(app) if not SIGNING_IN.match(one[1])), key=lambda one: "/logout" in one
    )
    above = {one for one in guarded if RANKS.index(least_role(*one)) > RANKS.index(role)}
    assert {one for one in guarded if is_refused(*one)} == above
    assert {least_role(*one) for one in guarded} == set(RANKS[1:])


def test_a_viewer_cannot_change_even_the_list_of_fraud_cards(office, ana, tool_of):
    answers = [
        tool_of(account).post("/lists/fraud-cards/entries", json={"values": ["c-1"]}).status_code
        for account in (office.hire("vi", "viewer"), ana)
    ]
    assert answers == [403, 200]


def test_every_form_needs_its_sessions_token_and_this_site(app, boss, ana, browser_of, stranger):
    browser = browser_of(boss)
    others = re.search(r'name="csrf" value="(\w+)"', browser_of(ana).get("/").text)[1]
    for method, path in routes(app):
        if method == "POST" and not path.startswith(("/api/", "/login")):
            assert {
                browser.post(path, data=data).status_code for data in ({}, {"csrf": others}, {"csrf": "é"})
            } == {403}
    browser.headers["Sec-Fetch-Site"] = "same-site"
    assert browser.submit("/next").status_code == 403
    assert "another site" in browser.submit("/login").text


def test_a_cookie_does_not_open_the_api_nor_a_token_the_pages(ana, browser_of, tool_of):
    assert browser_of(ana).get("/api/v1/queue").status_code == 401
    assert tool_of(ana).get("http://testserver/").url.path == "/login"


def test_a_page_that_only_updates_itself_does_not_keep_its_session(office, ana, browser_of):
    working, idle = browser_of(ana), browser_of(ana)
    for _ in range(2):
        office.time += 40 * MINUTE
        pages = working.get("/").url.path, idle.get("/", headers={"X-Polling": "1"}).url.path
    assert pages == ("/", "/login")


@pytest.mark.parametrize(
    ("then", "goes_to"),
    [("/cases/1?search=a%2Fb", "/cases/1?search=a%2Fb")]
    + [(one, "/") for one in ("//elsewhere", "/\\elsewhere", "/\t/elsewhere")],
)
def test_an_invited_person_chooses_a_password_and_signs_in(boss, browser_of, stranger, then, goes_to):
    link = re.search(
        r"/invitation/[\w-]+", browser_of(boss).submit("/admin/accounts", name="Cy", role="investigator").text
    )[0]
    assert "differ" in stranger.post(link, data={"password": PASSWORD, "again": "other"}).text
    assert stranger.post(link, data={"password": PASSWORD, "again": PASSWORD}).status_code == 303
    assert stranger.get(link).status_code == 403

    response = stranger.post("/login", data={"name": "cy", "password": PASSWORD, "then": then})
    assert response.headers["location"] == goes_to
    assert re.search("HttpOnly.*SameSite=lax", response.headers["set-cookie"])


def test_wrong_passwords_are_throttled_alike_for_any_name(ana, stranger):
    for name in ("ana", "nobody"):
        answers = [
            stranger.post("/login", data={"name": name, "password": "guess"}).status_code for _ in range(6)
        ]
        assert answers == [403] * 5 + [429]


def test_signing_out_and_revoking_end_the_credential(office, ana, ben, browser_of, stranger):
    browser = browser_of(ana)
    token = re.search(r'class="secret">([\w-]+)', browser.submit("/account/tokens", label="tool").text)[1]
    stranger.headers["Authorization"] = f"Bearer {token}"
    revoke = f"/account/tokens/{office.do(credentials.tokens_of, ana.id)[0].id}/revoke"
    browser_of(ben).submit(revoke)
    assert stranger.get("/api/v1/queue").status_code == 200
    browser.submit(revoke)
    assert stranger.get("/api/v1/queue").status_code == 401

    stranger.cookies = dict(browser.cookies)
    browser.submit("/logout")
    assert stranger.get("/").status_code == 303
