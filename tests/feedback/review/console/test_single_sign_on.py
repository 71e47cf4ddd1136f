"""Single sign-on in Chromium, against oidc-provider-mock."""

import re
from base64 import b64decode, urlsafe_b64encode
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from fastapi.testclient import TestClient
from joserfc.jwk import RSAKey
from playwright.sync_api import expect
from werkzeug.serving import make_ssl_devcert

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.feedback.review.auth import accounts, audit, credentials, passwords
from dubio.feedback.review.console.app import console
from dubio.feedback.review.console.guard import COOKIE
from dubio.feedback.review.console.rulework import RuleWork
from dubio.feedback.review.evidence.explanation import CaseExplainer
from dubio.infra.local.ports import free_ports
from dubio.infra.sign_in import SECRET_VARIABLE, SignInSettings
from tests.feedback.review.console.browsing import check_looks
from tests.feedback.review.console.identity_provider import MockProvider, adapt_to_authlib

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")  # the mock's

PASSWORD = "correct horse battery"
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # for the mock's own Authlib
    adapt_to_authlib(monkeypatch)
    monkeypatch.setenv(SECRET_VARIABLE, "s3cret")
    with MockProvider() as provider:
        provider.knows("id-1", "Ana", "staff", "fraud")
        yield provider


@pytest.fixture
def console_with(office, provider):
    roles = "viewer=staff", "investigator=fraud", "admin=CN=Heads,OU=Fraud"
    usual = SignInSettings(oidc_issuer=provider.url, oidc_client_id="dubio", oidc_role=roles)
    parts = office, CaseExplainer(office.settings), RuleWork(office.settings, office), "http://testserver"
    return lambda **changes: console(*parts, replace(usual, **changes))


@pytest.fixture
def app(console_with):
    return console_with()


@pytest.fixture
def sign_on(visit, page):
    def sign_on(subject, path="/account"):
        page.context.clear_cookies()
        visit(path).get_by_role("link", name="Use single sign-on").click()
        page.get_by_placeholder("sub").fill(subject)
        with page.expect_navigation():
            page.get_by_role("button", name="Authorize", exact=True).click()
        return page

    return sign_on


def callback_for(client, provider, subject="id-1", **forged):
    """Where the provider sends this client back to, once the person has signed in there."""
    begun = urlsplit(client.get("/login/sso", follow_redirects=False).headers["location"])
    query = urlencode(dict(parse_qsl(begun.query)) | forged)
    return (
        provider.app.test_client().post(f"{begun.path}?{query}", provider.url, data={"sub": subject}).location
    )


def test_a_person_signs_in_with_pkce_and_returns_to_their_link(office, provider, url, sign_on):
    page = sign_on("id-1", "/account?from=a%26b")
    expect(page).to_have_url(f"{url}/account?from=a%26b")
    expect(page.locator(".heading")).to_contain_text("Ana Investigator", use_inner_text=True)
    expect(page.get_by_label("Present password")).to_have_count(0)

    asked, redeemed = provider.requests["/oauth2/authorize"], provider.requests["/oauth2/token"]
    challenge = urlsafe_b64encode(sha256(redeemed["code_verifier"].encode()).digest()).decode().rstrip("=")
    assert (asked["code_challenge"], asked["code_challenge_method"]) == (challenge, "S256")
    assert b64decode(redeemed["Authorization"].split()[1]) == b"dubio:s3cret"
    assert [cookie["name"] for cookie in page.context.cookies()] == [COOKIE]


def test_the_role_follows_the_groups_and_without_one_all_access_ends(office, provider, sign_on, tool_of):
    page = sign_on("id-1")
    page.get_by_label("What is it for?").fill("tool")
    page.get_by_role("button", name="Make a token").click()
    token = office.do(credentials.check, "token", page.locator(".secret").inner_text())
    assert token.expires_at == office.time + 30 * DAY
    tool, (session,) = tool_of(account := office.do(accounts.named, "ana")), page.context.cookies()

    provider.knows("id-1", "A new name", "staff")
    expect(sign_on("id-1").locator(".heading")).to_contain_text("Ana Viewer", use_inner_text=True)
    assert (tool.get("/queue").status_code, tool.post("/next").status_code) == (200, 403)

    provider.knows("id-1", "Ana", "marketing")
    provider.knows("id-2", "Ben")
    for subject in ("id-1", "id-2"):
        expect(sign_on(subject).get_by_role("alert")).to_contain_text("in no group")
    assert (tool.get("/queue").status_code, office.do(credentials.check, "session", session["value"])) == (
        401,
        None,
    )
    assert [one.id for one in office.do(accounts.everyone)] == [account.id]
    assert office.do(audit.latest, 1)[0].detail == "Ben is in no group that has a role"


def test_a_name_takes_over_no_account_and_a_disabled_one_stays_out(office, provider, sign_on):
    local = office.hire("ana", "admin")
    provider.knows("id-2", "ANA", "staff")
    expect(sign_on("id-1").locator(".heading")).to_contain_text("Ana (2) Investigator", use_inner_text=True)
    expect(sign_on("id-2").locator(".heading")).to_contain_text("ANA (3) Viewer", use_inner_text=True)
    assert office.do(accounts.named, "ana") == local

    office.do(accounts.set_disabled, "ana", office.do(accounts.named, "ana (2)"), True)
    expect(sign_on("id-1").get_by_role("alert")).to_contain_text("is disabled")


@on_sqlite
def test_the_pages_look_right_with_single_sign_on(office, provider, visit, sign_on):
    first_admin = office.do(accounts.invite_first_admin)
    provider.knows("id-2", "boss@bank.example", "CN=Heads,OU=Fraud")
    sign_on("id-1")
    check_looks(page := sign_on("id-2", "/admin/accounts"), "accounts-sso")
    expect(page.get_by_role("listitem").get_by_role("button")).to_have_text(["Disable"])
    assert office.do(credentials.check, "invitation", first_admin) is None
    check_looks(sign_on("nobody"), "login-sso")


def test_an_admin_gives_such_an_account_neither_a_password_nor_a_role(office, app, provider, browser_of):
    (client := TestClient(app)).get(callback_for(client, provider))
    boss, here = browser_of(office.hire("boss", "admin")), "/admin/accounts/1"
    assert "uses single sign-on" in boss.submit(f"{here}/invite").text
    assert "comes from their groups" in boss.submit(f"{here}/role", role="admin").text


def test_an_answer_counts_only_once_in_the_browser_and_the_sign_in_that_asked(office, app, provider):
    client, other = TestClient(app), TestClient(app)
    first_tab, second_tab = callback_for(client, provider), callback_for(client, provider)
    assert other.get(first_tab).status_code == 403
    assert "nonce" in other.get(callback_for(other, provider, nonce="of another sign-in")).text
    assert (
        "access_denied"
        in other.get(re.sub("code=", "error=access_denied&x=", callback_for(other, provider))).text
    )
    assert office.do(accounts.everyone) == []
    assert [client.get(one).status_code for one in (first_tab, second_tab, first_tab)] == [200, 200, 403]


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("/oauth2/token", ({"error": "invalid_client"}, 401)),
        ("/oauth2/token", {"access_token": "only", "token_type": "Bearer"}),
        (
            "/oauth2/token",
            {"access_token": "a", "token_type": "Bearer", "id_token": "eyJhbGciOiJub25lIn0.e30."},
        ),
        ("/oauth2/token", "<h1>Down for maintenance</h1>"),
        ("/jwks", {}),
        ("/jwks", "another key"),
        ("/.well-known/openid-configuration", {"issuer": "https://another.example"}),
        ("/.well-known/openid-configuration", []),
        ("/.well-known/openid-configuration", ("", 502)),
    ],
)
def test_a_faulty_answer_of_the_provider_signs_nobody_in(office, app, provider, path, answer):
    if answer == "another key":
        (own,) = provider.app.test_client().get(path).json["keys"]
        answer = {"keys": [RSAKey.generate_key().as_dict(kid=own["kid"])]}
    callback = callback_for(client := TestClient(app), provider)
    provider.answers[path] = answer
    page = client.get(callback)
    assert (page.status_code, f"Signing in through {provider.url} failed" in page.text) == (503, True)
    assert (office.do(accounts.everyone), "s3cret" in page.text) == ([], False)


def test_groups_may_come_from_userinfo_but_only_for_the_same_subject(office, console_with, provider):
    client = TestClient(console_with(oidc_groups_claim="realm.roles"))
    for subject, status in (("somebody else", 503), ("id-1", 200)):
        provider.answers["/userinfo"] = {"sub": subject, "realm": {"roles": ["staff"]}}
        assert client.get(callback_for(client, provider)).status_code == status
    assert office.do(accounts.named, "ana").role == "viewer"


def test_a_private_authority_is_trusted_only_when_named(console_with, provider, tmp_path):
    certificate, key = make_ssl_devcert(str(tmp_path / "provider"), "localhost")
    with MockProvider((certificate, key)) as private:
        private.knows("id-1", "Ana", "staff")
        refusal = TestClient(console_with(oidc_issuer=private.url)).get("/login/sso")
        assert (refusal.status_code, "certificate" in refusal.text) == (503, True)
        client = TestClient(console_with(oidc_issuer=private.url, oidc_ca_file=Path(certificate)))
        assert client.get(callback_for(client, private)).url.path == "/"


def test_the_same_subject_of_another_provider_is_another_person(office, app, console_with, provider):
    (client := TestClient(app)).get(callback_for(client, provider))
    with MockProvider() as other:
        other.knows("id-1", "Ana", "staff")
        moved = TestClient(console_with(oidc_issuer=other.url), cookies=client.cookies)
        assert moved.get("/").url.path == "/login"
        moved.get(callback_for(moved, other))
    assert [one.name for one in office.do(accounts.everyone)] == ["Ana", "Ana (2)"]


def test_without_passwords_only_the_provider_and_the_tokens_of_programs_let_in(
    office, console_with, provider
):
    ben, program = office.hire("ben"), office.hire("case tool")
    session = passwords.accept(office, office.do(accounts.invite, "test", ben), "", PASSWORD)
    link = f"/invitation/{office.do(accounts.invite_first_admin)}"
    client = TestClient(console_with(no_passwords=True), cookies={COOKIE: session})
    assert ((login := client.get("/")).url.path, 'type="password"' in login.text) == ("/login", False)
    form = {"name": "ben", "password": PASSWORD, "again": PASSWORD}
    refusals = client.post("/login", data=form), client.get(link), client.post(link, data=form)
    assert ["Passwords are turned off" in one.text for one in refusals] == [True] * 3
    for account, status in ((ben, 401), (program, 200)):
        bearer = {"Authorization": f"Bearer {office.do(credentials.issue, 'token', account.id)}"}
        assert client.get("/api/v1/queue", headers=bearer).status_code == status

    client.cookies.clear()
    provider.knows("id-2", "boss", "CN=Heads,OU=Fraud")
    csrf = re.search(r'name="csrf" value="(\w+)"', client.get(callback_for(client, provider, "id-2")).text)[1]
    for path in ("/admin/accounts", f"/admin/accounts/{ben.id}/invite"):
        assert "turned off" in client.post(path, data={"csrf": csrf, "name": "cy", "role": "admin"}).text


COMPLETE = "--oidc-issuer https://localhost:1 --oidc-client-id dubio --oidc-role admin=heads"


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("--no-passwords", "need --oidc-issuer"),
        ("--oidc-issuer http://id.example", "may use http://"),
        ("--oidc-issuer https://localhost:1", "needs --oidc-client-id"),
        (f"{COMPLETE} --oidc-role payments=gateways", "is not ROLE=GROUP"),
        (COMPLETE, SECRET_VARIABLE),
        (f"{COMPLETE} --oidc-client-secret-file secret --oidc-ca-file secret", "holds no certificate"),
        (f"{COMPLETE} --no-passwords --reset ana", "Passwords are turned off"),
    ],
)
def test_a_mistake_in_the_settings_stops_the_console_and_is_named(flags, told, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("secret").write_text("s3cret")
    assert main(["console", "--port", str(free_ports(1)[0]), *flags.split()]) == 2
    assert told in " ".join(capsys.readouterr().err.split())
