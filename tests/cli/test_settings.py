import os
import re
from pathlib import Path

import pytest
from confluent_kafka import KafkaException

from dubio.cli.app import app, main
from dubio.cli.config import commands, settings_of
from dubio.errors import InputError
from dubio.feedback.review.db.database import _url
from dubio.infra.kafka import clients
from dubio.infra.kafka.properties import properties
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.redis import connect
from dubio.infra.settings import Settings
from dubio.infra.shadow import Shadow


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parsed(*arguments):
    _, bound, _ = app.parse_args(arguments)
    bound.apply_defaults()
    return bound.arguments


def test_flags_outrank_variables_which_outrank_the_file(monkeypatch):
    Path("dubio.toml").write_text('prefix = "file."\nhome = "file"\nbootstrap = "127.0.0.1:1"\n')
    monkeypatch.setenv("DUBIO_PREFIX", "variable.")
    monkeypatch.setenv("DUBIO_HOME", "variable")

    settings = parsed("topics", "--prefix", "flag.")["servers"]

    assert settings.prefix == "flag."
    assert settings.home == Path("variable")
    assert settings.bootstrap == "127.0.0.1:1"
    assert settings.redis == "redis://127.0.0.1:6379"


def test_one_file_serves_commands_with_different_options():
    Path("dubio.toml").write_text('redis-port = 7000\nredis = "redis://127.0.0.1:7000"\n')
    assert parsed("up")["redis_port"] == 7000
    assert parsed("topics")["servers"].redis == "redis://127.0.0.1:7000"


def test_key_that_no_command_knows_is_warned_of(caplog):
    Path("dubio.toml").write_text('timezone = "Europe/Berlin"\ndate_order = "dmy"\n')
    assert parsed("inspect", "a.csv")["reading"].date_order == "dmy"
    assert caplog.messages == ["dubio.toml: no command has the setting 'timezone'. Did you mean time-zone?"]


def test_file_cannot_make_a_shadow_and_says_so_before_anything_scores(capsys):
    Path("dubio.toml").write_text('shadow = "trial"\n')
    assert main(["score", "model"]) == 2
    assert "Give --shadow" in capsys.readouterr().err


def test_file_can_name_the_rules_although_a_command_has_that_name():
    Path("dubio.toml").write_text('rules = "ours.toml"\n')
    assert app.parse_args(["score", "model"])[1].arguments["rules"] == Path("ours.toml")


def test_no_other_setting_is_named_like_a_command():
    settings = {name for command in commands(app) for name in settings_of(command)}
    assert settings & set(app) == {"shadow", "rules"}


def test_sample_file_holds_known_settings_that_the_commands_take(caplog):
    sample = (Path(__file__).parents[2] / "docs" / "dubio.toml").read_text()
    Path("dubio.toml").write_text(re.sub(r"(?m)^#(?=[a-z-]+ = )", "", sample))
    assert parsed("score")["routing"].choose().budget == 0.01
    assert parsed("feedback")["learning"].retrain_every == "14d"
    assert parsed("train", "a.csv", "--out", "model")["reading"].time_zone == "Europe/Berlin"
    assert parsed("console")["servers"].prefix == "staging."
    assert caplog.messages == []


def test_one_environment_serves_commands_with_different_options(monkeypatch):
    monkeypatch.setenv("DUBIO_REDIS_PORT", "7000")
    monkeypatch.setenv("DUBIO_REDIS", "redis://127.0.0.1:7000")
    assert parsed("up")["redis_port"] == 7000
    assert parsed("topics")["servers"].redis == "redis://127.0.0.1:7000"


@pytest.mark.parametrize(
    ("arguments", "culprit"),
    [
        (["--kafka-port", "70000"], "70000"),
        (["--kafka-port", "7000", "--redis-port", "7000"], "cannot share port 7000"),
        (["--prefix", "two words"], '"two words"'),
        (["--home", "a-file"], "a-file/servers cannot hold"),
    ],
)
def test_bad_setting_exits_2_and_is_named(arguments, culprit, capsys):
    Path("a-file").touch()
    assert main(["up", *arguments]) == 2
    assert culprit in capsys.readouterr().err


def kafka_settings(*flags):
    return properties(parsed("topics", *flags)["servers"])


def test_a_password_with_spaces_and_equals_survives_every_way_in(monkeypatch):
    password = "a b=c #d\\e"
    expected = {"sasl.username": "ana", "sasl.password": password}
    assert kafka_settings("--kafka", "sasl.username=ana", f"--kafka=sasl.password={password}") == expected

    Path("dubio.toml").write_text(f"kafka = ['sasl.username=ana', 'sasl.password={password}']")
    assert kafka_settings() == expected

    Path("dubio.toml").unlink()
    monkeypatch.setenv("DUBIO_KAFKA", f"sasl.username=ana\n sasl.password='{password}'")
    assert kafka_settings() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_as_people_save_them(encoding):
    lines = "client.id = a=b#c \r\n\r\n  # comment\r\n! comment\r\nlinger.ms=5\r\nacks=all\r\nmax.in.flight=1"
    Path("client").write_bytes(lines.encode(encoding))
    Path("password").write_bytes(" pä ss \r\n".encode(encoding))
    found = kafka_settings("--kafka-config=client", "--kafka=linger.ms=7", "--kafka-password-file=password")
    assert found == {"client.id": "a=b#c", "linger.ms": "7", "sasl.password": " pä ss "}


def test_a_rotated_password_is_taken_up_and_a_pipe_is_read_once():
    for password in ("old", "new"):
        Path("password").write_text(password)
        assert kafka_settings("--kafka-password-file=password") == {"sasl.password": password}
    out, into = os.pipe()
    with open(out), open(into, "w") as pipe:  # noqa: PTH123
        pipe.write("piped\n")
        pipe.close()
        for _ in range(2):
            assert kafka_settings(f"--kafka-password-file=/dev/fd/{out}") == {"sasl.password": "piped"}


def test_an_empty_variable_names_no_file(monkeypatch):
    for name in ("KAFKA", "KAFKA_CONFIG", "KAFKA_PASSWORD", "KAFKA_PASSWORD_FILE"):
        monkeypatch.setenv(f"DUBIO_{name}", "")
    assert kafka_settings() == {}


@pytest.fixture
def nowhere():
    return f"{LOOPBACK}:{free_ports(1)[0]}"


@pytest.mark.parametrize(
    ("variable", "value", "culprit"),
    [
        ("KAFKA", "transactional.id=mine", '"transactional.id" itself'),
        ("KAFKA", "isolation.level=read_uncommitted", '"isolation.level" itself'),
        ("KAFKA", "topic.request.required.acks=1", '"topic.request.required.acks" itself'),
        ("KAFKA", "max.in.flight=5", "KAFKA-15591"),
        ("KAFKA", "max.in.flight.requests.per.connection=5", "KAFKA-15591"),
        ("KAFKA", "topic.topic.acks=1", '"topic.topic.acks"'),
        ("KAFKA", "test.mock.num.brokers=1", "be lost"),
        ("KAFKA", "delivery.report.only.error=false", '"delivery.report.only.error" itself'),
        ("KAFKA", "security.protocol=SASL_PLAINTEXT", "no Kerberos"),
        ("KAFKA", "bootstrap.servers=127.0.0.1:1", "--bootstrap"),
        ("KAFKA", "sasl.pasword=s3cret", '"sasl.pasword"'),
        ("KAFKA", "linger.ms=soon", '"linger.ms"'),
        ("KAFKA", "default.topic.config=1", '"default.topic.config"'),
        ("KAFKA", "sasl.jaas.config=s3cret", "JAAS"),
        ("KAFKA", "sasl.password=my s3cret", "setting 2 is not KEY=VALUE"),
        ("KAFKA", "sasl.password=my s3cret=1", "in quotes"),
        ("KAFKA", "sasl.password='s3cret", "quote"),
        ("KAFKA", "security.protocol=SSL ssl.ca.location=gone", "ssl.ca.location"),
        ("KAFKA", "security.protocol=SSL ssl.key.pem=s3cret", "ssl.key.pem"),
        ("KAFKA_CONFIG", "two-lines", "two-lines, line 2 is not KEY=VALUE"),
        ("KAFKA_CONFIG", "gone", "--kafka-config gone cannot be read"),
        ("KAFKA_PASSWORD_FILE", "two-lines", "on one line"),
    ],
)
def test_bad_kafka_setting_exits_2_and_shows_no_secret(variable, value, culprit, nowhere, monkeypatch, capfd):
    Path("two-lines").write_text("client.id=a\ns3cret\n")
    monkeypatch.setenv(f"DUBIO_{variable}", value)
    assert main(["topics", "--bootstrap", nowhere]) == 2
    said = capfd.readouterr().err
    assert culprit in said
    assert "s3cret" not in said


def test_a_setting_outranks_dubios_tuning_and_other_clients_do_not_warn_of_it(nowhere, caplog):
    own = Settings(bootstrap=nowhere, kafka=("message.max.bytes=1000", "fetch.min.bytes=2"))
    producer = clients.producer(own, {"message.max.bytes": 2**21})
    with pytest.raises(KafkaException, match="too large"):
        producer.produce("any", bytes(2000))
    producer.poll(0.1)
    assert "fetch.min.bytes" not in caplog.text


@pytest.mark.parametrize(
    ("url", "culprit"),
    [
        ("{}", "not a URL"),
        ("redis://s3cret:12/3@{}", "Percent-encode"),
        ("redis://:s3cret@{}?ssl_ca_certs=ca.pem", "needs rediss://"),
        ("rediss://:s3cret@{}?ssl_ca_certs=gone", "ssl_ca_certs=gone"),
    ],
)
def test_bad_redis_url_is_explained_without_its_password(url, culprit, nowhere):
    with pytest.raises(InputError, match=culprit) as refusal:
        connect(Settings(redis=url.format(nowhere)))
    assert "s3cret" not in str(refusal.value)


def test_the_databases_password_comes_from_its_file():
    Path("password").write_text("p@ss/word\n")
    flags = ["--database=postgresql://ana:old@db/cases?password=old", "--database-password-file=password"]
    url = _url(parsed("topics", *flags)["servers"])
    assert (url.username, url.password, url.query.get("password")) == ("ana", "p@ss/word", None)


def test_the_repr_of_settings_holds_no_secret():
    live = Settings(
        kafka=("sasl.password=s3cret",), redis="redis://:s3cret@a", database="postgres://a:s3cret@b"
    )
    shadow = Shadow.of(live, "wider")
    assert shadow.kafka == live.kafka
    assert "s3cret" not in repr(shadow)


def test_file_can_turn_the_search_for_entities_off():
    Path("dubio.toml").write_text("no-search = true\n")
    assert parsed("train", "a.csv", "--out", "model")["no_search"] is True
