"""Signing in, accounts and the audit trail, in Chromium."""

import csv
import re
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from sqlalchemy import select

from dubio.clock import HOUR
from dubio.feedback.review import cases, claims
from dubio.feedback.review.auth import accounts, audit, credentials, passwords
from dubio.feedback.review.db.tables import metadata
from dubio.feedback.rules import versions
from tests.feedback.review.console.browsing import check_looks

PASSWORD, NEW_PASSWORD = "correct horse battery", "another long password"


@pytest.fixture
def boss(office):
    return office.hire("boss", "admin")


@pytest.fixture
def ana(office, ana):
    passwords.accept(office, office.do(accounts.invite, "test", ana), "", PASSWORD)
    return office.do(accounts.get, ana.id)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def sign_in(page, name, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    with page.expect_response(re.compile("/login$")):
        press(page, "Sign in")


def choose_password(page, password=PASSWORD):
    page.get_by_label("New password").fill(password)
    page.get_by_label("The same again").fill(password)


def done(office, action):
    return [entry.detail for entry in office.do(audit.latest, 100) if entry.action == action]


def send_twice(page, name):
    """As a double click does without the script: the browser drops the first answer, and shows the second."""

    def twice(route):
        request = route.request
        headers = request.all_headers() | {"sec-fetch-site": "same-origin"}
        httpx2.post(request.url, content=request.post_data_buffer, headers=headers)
        route.continue_()

    page.route(lambda _: True, twice, times=1)
    with page.expect_navigation():
        press(page, name)


def test_signing_in_leads_on_to_the_link_with_its_query(office, ana, visit):
    office.open("t-1")
    page = visit("/export?first=2001-01-01&last=2001-01-02")
    sign_in(page, "ana", "not the password")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
    with page.expect_download() as download:
        sign_in(page, "ana")
    assert "t-1" not in download.value.path().read_text()
    assert done(office, "exported") == ["cases from 2001-01-01 to 2001-01-02"]


def test_a_form_of_an_expired_session_is_said_to_be_unsaved_and_its_page_returns(office, ana, url, visit):
    page = visit("/lists/fraud-cards?value=a%26b", ana)
    for returns_to in ("/lists/fraud-cards?value=a%26b", "/lists/fraud-cards"):
        page.get_by_label("Values").fill("c-1")
        office.time += 2 * HOUR
        press(page, "Add")
        expect(page.get_by_role("alert")).to_contain_text("not saved")
        sign_in(page, "ana")
        expect(page).to_have_url(url + returns_to)
        # The second time, the form is on a page that only a POST can show.
        page.get_by_label("Values").fill("c-1")
        page.get_by_label("Until").fill("2001-01-01")
        press(page, "Add")
        expect(page.get_by_role("alert").filter(has_text="Not saved.")).to_be_visible()
    assert done(office, "added to a list") == []


def test_a_refused_verdict_says_that_it_was_not_saved_and_leads_back(office, ana, url, visit):
    office.do(claims.claim, ana, office.open("t"))
    page = visit("/cases/1?search=t", ana)
    fraud = page.locator("button[name=is_fraud][value=true]")
    expect(fraud).to_be_visible()
    office.do(accounts.set_role, "boss", ana, "viewer")
    fraud.click()
    expect(page.get_by_role("heading")).to_have_text("Not saved")
    expect(page.get_by_role("alert")).to_contain_text("your role is viewer")
    page.get_by_role("link", name="Back to the form").click()
    expect(page).to_have_url(f"{url}/cases/1?search=t")


def test_a_token_is_made_once_and_shown_once(office, ana, visit):
    page = visit("/account", ana)
    page.get_by_label("What is it for?").fill("tool")
    send_twice(page, "Make a token")
    token = page.locator(".secret").inner_text()
    page.reload()
    expect(page.locator(".secret")).to_have_count(0)
    assert office.do(credentials.tokens_of, ana.id) == [office.do(credentials.check, "token", token)]
    with office.reading() as turn:
        assert token not in str([turn.sql.execute(select(one)).all() for one in metadata.sorted_tables])


def test_a_password_is_changed_once(office, ana, visit):
    page = visit("/account", ana)
    page.get_by_label("Present password").fill(PASSWORD)
    choose_password(page, NEW_PASSWORD)
    send_twice(page, "Change password")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("Your password is changed")
    assert [entry.action for entry in office.do(audit.latest, 2)] == [
        "changed their password",
        "chose a password",
    ]


def test_people_are_invited_once_under_their_names_as_typed(office, boss, visit):
    names, page = ["Jürgen Weiß", "O'Brien", "राहुल शर्मा"], visit("/admin/accounts", boss)
    for name in names:
        page.get_by_label("Name").fill(name)
        send_twice(page, "Invite")
        expect(page.get_by_role("status")).to_contain_text(f"Give {name} this link")
        link = page.locator(".secret").inner_text()
        page.reload()
    assert done(office, "made an invitation") == names[::-1]
    page.get_by_label("Name").fill("JÜRGEN WEISS")
    press(page, "Invite")
    expect(page.get_by_role("alert")).to_have_text(
        "Not saved. There is already an account called Jürgen Weiß."
    )

    page.goto(link)
    choose_password(page)
    send_twice(page, "Save and sign in")
    expect(page.get_by_role("link", name="राहुल शर्मा")).to_be_visible()


def test_a_reset_asks_first_happens_once_and_ends_a_lockout(office, boss, ana, visit):
    page = visit("/login")
    for _ in range(6):
        sign_in(page, "ana", "not the password")
    expect(page.get_by_role("alert")).to_contain_text("Too many")

    visit("/admin/accounts", boss)
    questions = []
    for button in ("Reset password", "Disable", "Change role"):
        page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
        press(page, button)
    assert ([" ana?" in one for one in questions], office.do(accounts.get, ana.id)) == ([True] * 3, ana)

    page.on("dialog", lambda dialog: dialog.accept())
    send_twice(page, "Reset password")
    link = page.locator(".secret").inner_text()
    page.reload()
    assert done(office, "reset a password") == ["ana"]
    page.goto(link)
    choose_password(page, NEW_PASSWORD)
    press(page, "Save and sign in")
    press(page, "Sign out")
    sign_in(page, "ANA", NEW_PASSWORD)
    expect(page.get_by_role("heading", name="Queue")).to_be_visible()


@pytest.mark.parametrize("button", ["Reset password", "Change role"])
def test_a_stale_page_does_not_enable_a_disabled_account(office, boss, ana, visit, button):
    page = visit("/admin/accounts", boss)
    page.on("dialog", lambda dialog: dialog.accept())
    office.do(accounts.set_disabled, "another admin", ana, True)
    with page.expect_navigation():
        press(page, button)
    assert office.do(accounts.get, ana.id).disabled


def test_the_audit_trail_says_who_did_what_to_which_transaction_or_account(office, boss, ana, visit, tool_of):
    office.decide(ana, office.open("t-judged"), True)
    office.do(cases.expire, [office.open("t-late")])
    page = visit("/admin/accounts", boss)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Role of ana").select_option("analyst")
    for button in ("Change role", "Disable", "Enable", "Reset password"):
        with page.expect_navigation():
            press(page, button)
    expected = [
        ["boss", "reset a password", "", "ana"],
        ["boss", "enabled an account", "", "ana"],
        ["boss", "disabled an account", "", "ana"],
        ["boss", "changed a role", "", "ana, from investigator to analyst"],
        ["(deadline)", "approved", "t-late", ""],
        ["ana", "found fraud", "t-judged", ""],
    ]
    rows = visit("/admin/audit").locator("tbody tr").all()[:6]
    cells = [row.locator("td").all_inner_texts() for row in rows]
    assert [[one[column].strip() for column in (1, 2, 3, 5)] for one in cells] == expected

    def told(entries):
        return [
            [one[key] or "" for key in ("actor", "action", "transaction_id", "detail")] for one in entries
        ]

    assert told(tool_of(boss).get("/admin/audit").json()[:6]) == expected
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").click()
    assert told(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))[1:7] == expected


def test_an_admin_cannot_change_their_own_account(boss, browser_of):
    for action, fields in {
        "invite": {},
        "role": {"role": "viewer"},
        "disabled": {"disabled": "true"},
    }.items():
        assert (
            "Only another admin"
            in browser_of(boss).submit(f"/admin/accounts/{boss.id}/{action}", **fields).text
        )


def test_one_form_sent_many_times_at_once_acts_once(office, boss, database_url, browser_of):
    office.do(versions.set_approval, boss, True)
    rule = {"name": "big", "when": "amount > 100000", "then": "decline", "do": "live", "once": "a page"}
    browser = browser_of(boss)
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: browser.submit("/rulebook/editor", **rule), range(4)))
    assert ["Change 1 takes effect" in answer.text for answer in answers] == [True] * 4
    assert len(office.do(versions.pending)) == 1


def test_another_site_cannot_repeat_a_sign_in(app, ana):
    form = {"name": "ana", "password": PASSWORD, "once": "a page"}
    answers = [
        TestClient(app, follow_redirects=False).post("/login", data=form, headers={"Sec-Fetch-Site": site})
        for site in ("same-origin", "cross-site")
    ]
    assert [(one.status_code, "set-cookie" in one.headers) for one in answers] == [(303, True), (403, False)]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_pages_of_accounts_look_right(office, boss, ana, visit):
    office.decide(ana, office.open("f81d4fae-7dec-11d0-a765-00a0c91e6bf6"), True, note="The holder called.")
    office.hire("gateway", "payments")
    office.do(accounts.set_disabled, "boss", office.hire("Jürgen.Weiß-Hohenzollern@fraud.bank.example"), True)
    check_looks(visit("/login?unsaved=1"), "login")
    page = visit("/admin/accounts", boss)
    page.get_by_label("Name").fill("राहुल शर्मा")
    press(page, "Invite")
    link = page.locator(".secret").inner_text()
    check_looks(page, "accounts")
    check_looks(visit("/admin/audit"), "audit")
    visit("/account").get_by_label("What is it for?").fill("The case tool")
    press(page, "Make a token")
    expect(page.locator(".secret")).to_be_visible()
    check_looks(page, "account")
    visit("/account", ana).locator("[name=csrf]").last.evaluate("field => field.value = 'stale'")
    page.get_by_label("What is it for?").fill("tool")
    press(page, "Make a token")
    expect(page.get_by_role("heading")).to_have_text("Not saved")
    check_looks(page, "problem")
    page.goto(link)
    check_looks(page, "invitation")
