"""Single sign-on against a real Keycloak, over TLS with a private certificate, in Chromium.

Run it with `python -m benchmarks.keycloak`. It needs Java 21 or later, Maven, OpenSSL and Chromium, and
fetches Keycloak from Maven Central into build/. It stops at the first check that fails.
"""

import json
import os
import secrets
import shutil
import signal
import ssl
import subprocess
import sys
import tarfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from playwright.sync_api import expect, sync_playwright

from dubio.infra.local.ports import LOOPBACK, free_ports

VERSION = "26.7.3"
ARCHIVE = Path("build", f"keycloak-quarkus-dist-{VERSION}.tar.gz")
PASSWORD, SECRET = secrets.token_urlsafe(), secrets.token_urlsafe() + "+/:%"
PEOPLE = {"boss": ["fraud-admins", "fraud-team"], "jürgen": ["fraud-team"], "guest": []}
PATIENCE = 600
"""Seconds for Keycloak to start."""


def realm(console):
    groups = {"claim.name": "groups", "full.path": "false", "id.token.claim": "true"}
    client = {
        "clientId": "dubio",
        "secret": SECRET,
        "redirectUris": [f"{console}/login/sso/callback"],
        "attributes": {"pkce.code.challenge.method": "S256"},
        "protocolMappers": [
            {
                "name": "groups",
                "protocol": "openid-connect",
                "protocolMapper": "oidc-group-membership-mapper",
                "config": groups,
            }
        ],
    }
    users = [
        {"username": name, "firstName": name, "lastName": "Sample", "email": f"{number}@bank.example"}
        | {"enabled": True, "groups": groups, "credentials": [{"type": "password", "value": PASSWORD}]}
        for number, (name, groups) in enumerate(PEOPLE.items())
    ]
    groups = [{"name": name} for name in ("fraud-admins", "fraud-team", "customer-service")]
    return {"realm": "bank", "enabled": True, "clients": [client], "groups": groups, "users": users}


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def keycloak(folder, port, console):
    """Yields a client of its admin API for the realm."""
    if not ARCHIVE.exists():
        artifact = f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz"
        subprocess.run(["mvn", "-q", "dependency:copy", artifact, "-DoutputDirectory=build"], check=True)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    home, certificate, key = folder / f"keycloak-{VERSION}", folder / "ca.pem", folder / "key.pem"
    (home / "data/import").mkdir(parents=True)
    (home / "data/import/bank-realm.json").write_text(json.dumps(realm(console)))
    making = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run([*making.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    settings = {
        "KC_HOSTNAME": f"https://localhost:{port}",
        "KC_HTTP_HOST": LOOPBACK,
        "KC_HTTP_PORT": str(free_ports(1)[0]),
        "KC_HTTPS_PORT": str(port),
        "KC_HTTPS_CERTIFICATE_FILE": str(certificate),
        "KC_HTTPS_CERTIFICATE_KEY_FILE": str(key),
        "KC_BOOTSTRAP_ADMIN_USERNAME": "admin",
        "KC_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD,
        "KC_LOG_LEVEL": "warn",
    }
    starting = [home / "bin/kc.sh", "start-dev", "--import-realm"]
    with (
        running(starting, env=os.environ | settings, stdout=sys.stderr) as server,
        httpx2.Client(verify=ssl.create_default_context(cafile=certificate), timeout=60) as client,
    ):
        client.headers["Authorization"] = f"Bearer {admin_token(client, settings['KC_HOSTNAME'], server)}"
        client.base_url = f"https://localhost:{port}/admin/realms/master"
        client.put(str(client.base_url).rstrip("/"), json={"accessTokenLifespan": 3600}).raise_for_status()
        client.headers["Authorization"] = f"Bearer {admin_token(client, settings['KC_HOSTNAME'], server)}"
        client.base_url = f"https://localhost:{port}/admin/realms/bank"
        yield client


def admin_token(client, url, server):
    grant = {"grant_type": "password", "client_id": "admin-cli", "username": "admin", "password": PASSWORD}
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx2.HTTPError):
            answer = client.post(f"{url}/realms/master/protocol/openid-connect/token", data=grant)
            return answer.raise_for_status().json()["access_token"]
        time.sleep(1)
    raise SystemExit("Keycloak did not start.")


@contextmanager
def dubio_console(folder, port, issuer):
    (folder / "secret").write_text(SECRET)
    flags = [
        *("--home", folder / "home", "--port", port, "--json", "--no-passwords"),
        *("--oidc-issuer", issuer, "--oidc-client-id", "dubio"),
        *("--oidc-client-secret-file", folder / "secret", "--oidc-ca-file", folder / "ca.pem"),
        *("--oidc-role", "admin=fraud-admins", "--oidc-role", "investigator=fraud-team"),
        *("--oidc-role", "viewer=customer-service"),
    ]
    with running([sys.executable, "-m", "dubio", "console", *flags], stdout=subprocess.PIPE) as console:
        assert json.loads(console.stdout.readline())["invitation"] is None
        yield


def check(browser, console, admin):
    def sign_in(name):
        # Chromium cannot be given an authority. The console, which matters here, checks the certificate.
        page = browser.new_context(ignore_https_errors=True).new_page()
        page.goto(f"{console}/account?from=link")
        page.get_by_role("link", name="Use single sign-on").click()
        page.locator("#username").fill(name)
        page.locator("#password").fill(PASSWORD)
        page.keyboard.press("Enter")
        return page

    def move(name, group):
        (user,) = admin.get("users", params={"username": name, "exact": True}).json()
        for one in admin.get("groups").json():
            change = admin.put if one["name"] == group else admin.delete
            change(f"users/{user['id']}/groups/{one['id']}").raise_for_status()

    expect((boss := sign_in("boss")).locator(".heading")).to_contain_text("Admin")
    expect(boss).to_have_url(f"{console}/account?from=link")
    yield "the highest of two roles holds, and the link's query is kept"

    expect(sign_in("guest").get_by_role("alert")).to_contain_text("in no group")
    yield "a person without a group is refused"

    expect((first := sign_in("jürgen")).locator(".heading")).to_contain_text(
        "jürgen Investigator", use_inner_text=True
    )
    first.get_by_label("What is it for?").fill("tool")
    first.get_by_role("button", name="Make a token").click()
    bearer = {"Authorization": f"Bearer {first.locator('.secret').inner_text()}"}
    assert httpx2.post(f"{console}/api/v1/next", headers=bearer).status_code == 200
    move("jürgen", "customer-service")
    expect(sign_in("jürgen").locator(".heading")).to_contain_text("Viewer")
    assert httpx2.post(f"{console}/api/v1/next", headers=bearer).status_code == 403
    yield "another group changes the role at the next sign-in, for a token too"

    move("jürgen", None)
    expect(sign_in("jürgen").get_by_role("alert")).to_contain_text("in no group")
    first.reload()
    expect(first.get_by_role("heading", name="Sign in")).to_be_visible()
    assert httpx2.get(f"{console}/api/v1/queue", headers=bearer).status_code == 401
    yield "losing every group ends the sessions and tokens at the next sign-in"

    keys = {"name": "next", "providerId": "rsa-generated", "providerType": "org.keycloak.keys.KeyProvider"}
    admin.post("components", json=keys | {"config": {"priority": ["1000"]}}).raise_for_status()
    expect(sign_in("boss").locator(".heading")).to_contain_text("Admin")
    yield "a new signing key is taken up without a restart"


def main():
    expect.set_options(timeout=60_000)
    port, provider_port = free_ports(2)
    console = f"http://{LOOPBACK}:{port}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        admin = stack.enter_context(keycloak(folder, provider_port, console))
        stack.enter_context(dubio_console(folder, port, f"https://localhost:{provider_port}/realms/bank"))
        chromium = stack.enter_context(sync_playwright()).chromium
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        browser = stack.enter_context(chromium.launch(executable_path=program))
        for passed in check(browser, console, admin):
            print(f"Keycloak {VERSION}: {passed}", flush=True)


if __name__ == "__main__":
    main()
