"""Dubio against secured servers: the least ACLs, each kind of login, and what is said of a refusal."""

import json
import os
import re
import ssl
import subprocess
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import ExitStack, closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest

from dubio.cli.app import main
from dubio.errors import InputError, OutageError
from dubio.feedback.retraining.promotion import Promoter
from dubio.infra import redis
from dubio.infra.kafka import clients, msk_iam
from dubio.infra.kafka.topics import Topic
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.process import ServerProcess
from dubio.infra.settings import Settings
from dubio.models.storage import load_bundle
from dubio.offline.publishing import transaction_events
from dubio.stream.rollout.announcements import Listener
from tests.conftest import wait_until
from tests.deployment import decisions, feedback, read, scorer, send, server_flags, wait_until_decided
from tests.infra.secured import PASSWORD, Secured
from tests.proxy import LOG_IN, Proxy
from tests.serving.callers import PATIENT, new_token, payment, replica


@pytest.fixture(scope="module")
def secured(native_programs, tmp_path_factory):
    secured = Secured(tmp_path_factory.mktemp("secured"))
    with ExitStack() as stack:
        lock, processes = stack.enter_context((secured.folder / "lock").open("w")), []
        for recipe in (recipes := list(secured.recipes())):
            processes.append(ServerProcess(recipe.name, recipe.command, recipe.folder, lock.fileno()))
            stack.callback(processes[-1].stop)
        wait_until(lambda: any(process.require_alive() for process in processes) or recipes[0].answers())
        secured.enrol()
        yield secured


@pytest.fixture
def impatient(monkeypatch):
    """For what shows only as silence, and would take the whole of Dubio's patience."""
    monkeypatch.setattr(clients, "_GREETINGS", (1.0,))


def test_with_the_least_acls_a_payment_is_decided_and_its_review_settled(secured, model, history, capsys):
    payments, live = secured.user("payments"), secured.user("scorer")
    records = [(e.record.key, e.record.value) for e in transaction_events(history.transactions[:20])]
    foreign = json.loads(records[0][1]) | {"transaction_id": "incomplete", "features": {}}
    send(payments, *records, (records[0][0], json.dumps(foreign).encode()), (None, b"not JSON"))
    send(payments, (None, b"not a label"), topic=Topic.LABELS)
    with (
        scorer(live, model, "--review-window", "1s", stderr=subprocess.PIPE) as scoring,
        feedback(secured.user("feedback"), model, stderr=subprocess.PIPE) as settling,
    ):
        wait_until_decided(secured.administrator, scoring, settling)

        def is_settled():
            assert settling.poll() is None, settling.stderr.read()
            final = [one for one in decisions(payments) if one["route"] != "review"]
            return len(final) == 21 and len(read(secured.administrator, Topic.DEAD_LETTERS)) == 2

        wait_until(is_settled)
        assert main(["doctor", *server_flags(live)]) == 0
        assert "DescribeConfigs" in capsys.readouterr().out
        send(payments, (None, b"a fenced scorer would exit at this"))
        wait_until_decided(secured.administrator, scoring, settling)
        for process in (scoring, settling):
            process.terminate()
        for process in (scoring, settling):
            log = process.communicate(timeout=60)[1]
            assert process.returncode == 0, log
            assert "s3cret" not in log
            assert "uthoriz" not in log

    ways = [one["decided_by"] for one in decisions(payments) if one["transaction_id"] == "incomplete"]
    assert sorted(ways) == ["deadline", "model"]
    assert redis.connect(live).keys("dubio:1:card:*")


def test_with_the_least_acls_the_console_announces_a_model(secured, model):
    promoter = Promoter(settings := secured.user("console"))
    if not promoter.registry.read().champion:
        promoter.registry.adopt(load_bundle(model), "Its first.")
    champion = promoter.announce().champion
    with closing(Listener(settings)) as listener:
        assert listener.bundle.load().version == champion


def test_with_the_least_acls_a_request_over_tls_is_answered_and_recorded(secured, model):
    settings, pem = secured.user("serve"), secured.folder / "server.pem"
    flags = *PATIENT, "--tls-certificate", pem, "--tls-key", pem
    trust = ssl.create_default_context(cafile=secured.folder / "authority.crt")
    with replica(
        settings, model, new_token(settings), *flags, verify=trust, stderr=subprocess.PIPE
    ) as caller:
        assert caller.base_url.scheme == "https"
        assert caller.decide(payment("over-tls"))["decided_by"] == "model"
        caller.process.terminate()
        assert "uthoriz" not in caller.process.communicate(timeout=60)[1]
    assert b"over-tls" in read(secured.administrator, Topic.TRANSACTIONS)[-1].value()


def test_a_payment_system_cannot_write_decisions(secured):
    with pytest.raises(OutageError, match="authorization failed"):
        clients.deliver(
            clients.producer(secured.user("payments")), Topic.APPROVED.value, [(None, b"{}", None)]
        )


def test_the_password_may_come_from_the_environment(secured, monkeypatch):
    monkeypatch.setenv("DUBIO_KAFKA_PASSWORD", PASSWORD)
    assert "scored" in clients.cluster(replace(secured.user("scorer"), kafka_password_file=None)).topics


@pytest.fixture
def aws(secured, monkeypatch, tmp_path):
    """Gives the settings for a login with made-up AWS credentials. Nothing is looked up elsewhere."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG"):
        (tmp_path / name).write_text("AWSAccessKeyId=\nAWSSecretKey=\n" if "L_FILE" in name else "")
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cret")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    msk_iam._signed.cache_clear()
    address = f"{LOOPBACK}:{secured.oauth}"
    return lambda *more: Settings(bootstrap=address, kafka=("security.protocol=SASL_PLAINTEXT", *more))


def test_msk_is_sent_a_request_that_is_signed_for_its_region(aws):
    """Only Amazon can check the signature, so the token is taken from the wire."""
    with closing(Proxy(direct := aws("sasl.mechanism=AWS_MSK_IAM"))) as network:
        network.withhold(LOG_IN, cut=False)
        client = clients.admin(replace(direct, bootstrap=network.settings.bootstrap))
        client.list_consumer_groups()
        wait_until(lambda: network.withheld)
    token = re.search(rb"auth=Bearer ([\w-]+)", network.withheld[0][1])[1]
    url = urlsplit(urlsafe_b64decode(token + b"==").decode())
    query = parse_qs(url.query)
    assert (url.hostname, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", ["kafka-cluster:Connect"])
    assert re.fullmatch(r"MADEUP/\d{8}/eu-west-1/kafka-cluster/aws4_request", query["X-Amz-Credential"][0])


@pytest.mark.parametrize(
    ("missing", "told"), [("AWS_REGION", "Set AWS_REGION"), ("AWS_ACCESS_KEY_ID", "no AWS credentials")]
)
def test_what_msks_login_lacks_is_named(aws, monkeypatch, missing, told):
    monkeypatch.delenv(missing)
    with pytest.raises((InputError, OutageError), match=told):
        clients.cluster(aws("sasl.mechanism=AWS_MSK_IAM"))


class TokenService(BaseHTTPRequestHandler):
    """Amazon's STS, with the unsigned tokens that this broker takes."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        parts = {"alg": "none"}, {"sub": "scorer", "exp": time.time() + 300}
        token = "".join(
            urlsafe_b64encode(json.dumps(part).encode()).decode().strip("=") + "." for part in parts
        )
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            f"<Response><GetWebIdentityTokenResult><WebIdentityToken>{token}</WebIdentityToken>"
            f"<Expiration>{int(parts[1]['exp'])}</Expiration></GetWebIdentityTokenResult></Response>".encode()
        )


def test_settings_that_are_valid_only_together_log_in_with_a_token_of_aws(aws):
    with HTTPServer((LOOPBACK, 0), TokenService) as service:
        Thread(target=service.serve_forever, daemon=True).start()
        login = (
            "sasl.mechanism=OAUTHBEARER",
            "sasl.oauthbearer.metadata.authentication.type=aws_iam",
            "sasl.oauthbearer.method=oidc",
            "sasl.oauthbearer.config=region=eu-west-1,audience=kafka,"
            f"sts_endpoint=http://{LOOPBACK}:{service.server_port}",
        )
        assert "scored" in clients.cluster(aws(*login)).topics
        with pytest.raises(InputError, match=r"requires 'sasl\.oauthbearer\.method=oidc'"):
            clients.cluster(aws(*login[:2]))
        service.shutdown()


WRONG_FOR_KAFKA = {
    "password": lambda s: replace(s.user("scorer"), kafka_password_file=s.folder / "wrong"),
    "user name": lambda s: s.user("nobody"),
    "SASL mechanism": lambda s: s.user("scorer", "sasl.mechanism=PLAIN"),
    "not trusted": lambda s: s.user("scorer", f"ssl.ca.location={s.folder}/stranger.crt"),
    "another host name": lambda s: replace(s.user("scorer"), bootstrap=f"{LOOPBACK}:{s.misnamed}"),
}


@pytest.mark.parametrize("culprit", WRONG_FOR_KAFKA)
def test_kafkas_refusal_ends_a_command_and_is_named(secured, culprit, capfd, caplog):
    wrong = WRONG_FOR_KAFKA[culprit](secured)
    assert main(["topics", *server_flags(wrong)]) == 1
    said = capfd.readouterr().err + caplog.text
    assert culprit in said.partition("(")[0]
    assert wrong.bootstrap in said
    assert "s3cret" not in said


def test_plain_text_to_a_tls_listener_points_at_the_protocol(secured, impatient):
    with pytest.raises(OutageError, match=r"security\.protocol"):
        clients.cluster(Settings(bootstrap=f"{LOOPBACK}:{secured.tls}"))


def test_an_address_without_kafka_is_named(impatient):
    (port,) = free_ports(1)
    with pytest.raises(OutageError, match=f"does not answer at {LOOPBACK}:{port} .*refused.*--bootstrap"):
        clients.cluster(Settings(bootstrap=f"{LOOPBACK}:{port}"))


WRONG_FOR_REDIS = {
    "user name or password": lambda s: {"redis_password_file": s.folder / "wrong"},
    "Check --redis-password-file": lambda s: {"redis_password_file": None},
    "not trusted": lambda s: {"redis": s.redis_url(s.redis, "stranger")},
    "mismatch": lambda s: {"redis": s.redis_url(s.misnamed_redis)},
    "rediss:// only for TLS": lambda s: {"redis": f"redis://{LOOPBACK}:{s.redis}"},
    "name yours with --redis": lambda s: {"redis": s.redis_url(*free_ports(1))},
}


@pytest.mark.parametrize("culprit", WRONG_FOR_REDIS)
def test_what_is_wrong_for_redis_is_named(secured, culprit):
    with pytest.raises(OutageError, match=f"Redis at {LOOPBACK}:.*{culprit}") as refusal:
        redis.connect(replace(secured.user("scorer"), **WRONG_FOR_REDIS[culprit](secured)))
    assert "s3cret" not in str(refusal.value)


def test_the_password_file_outranks_a_password_in_the_url(secured):
    stale = secured.redis_url(secured.redis).replace("://", "://:stale@")
    assert redis.connect(replace(secured.user("scorer"), redis=stale)).ping()
