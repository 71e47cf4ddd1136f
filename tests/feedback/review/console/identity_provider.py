"""oidc-provider-mock on a port of this machine, with answers that a test can replace."""

from operator import attrgetter
from threading import Thread

import flask
import oidc_provider_mock
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from jinja2 import ChoiceLoader, DictLoader
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server


class MockProvider:
    """It keeps the requests that it gets, and `answers` replaces some of its own by their paths."""

    def __init__(self, certificate=None):
        self.app, self.requests, self.answers = oidc_provider_mock.app(require_nonce=True), {}, {}
        self.app.before_request(self._intercept)
        # Its own frame asks a CDN for a style sheet.
        frame = DictLoader({"_base.html": "{% block content %}{% endblock %}"})
        self.app.jinja_loader = ChoiceLoader([frame, self.app.jinja_loader])
        self.server = make_server("127.0.0.1", 0, self.app, threaded=True, ssl_context=certificate)
        # By another name than the console's, so that it is another site.
        self.url = f"{'https' if certificate else 'http'}://localhost:{self.server.port}"

    def knows(self, subject, name, *groups):
        self.app.test_client().put(f"/users/{subject}", json={"preferred_username": name, "groups": groups})

    def __enter__(self):
        Thread(target=self.server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()

    def _intercept(self):
        self.requests[flask.request.path] = flask.request.values.to_dict() | dict(flask.request.headers)
        return self.answers.get(flask.request.path)


def adapt_to_authlib(monkeypatch):
    """The last mock for Python 3.11 uses parts of Authlib's server that 1.10 has replaced."""

    def claims(grant, client):
        return {"iss": grant.get_jwt_config(None)["iss"], "aud": client.get_client_id()}

    def key(grant, _):
        return grant.get_jwt_config(None)["key"]

    if "get_jwt_config" in vars(OpenIDCode):
        monkeypatch.setattr(OpenIDCode, "get_client_claims", claims)
        monkeypatch.setattr(OpenIDCode, "resolve_client_private_key", key)
    for name in ("redirect_uri", "scope", "data"):
        if not hasattr(FlaskOAuth2Request, name):
            monkeypatch.setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")), False)
