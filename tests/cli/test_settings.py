from pathlib import Path

import pytest

from dubio.cli.app import app, main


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
