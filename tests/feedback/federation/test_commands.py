"""What the commands write, and what they refuse before any connection is made."""

import json
import shutil
import socket
import subprocess
import sys
from datetime import timedelta

import pytest

from dubio.feedback.federation.folders import Kit
from tests.feedback.federation.alliance import CAN_ENCRYPT, Alliance, dubio, needs_encryption


@pytest.fixture(autouse=True)
def _keep_signal_handlers(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("os.nice", lambda _: None)


@pytest.fixture(scope="module")
def founded(model, tmp_path_factory):
    return Alliance(tmp_path_factory.mktemp("founded"), model, ["north"], *["--encrypt"] * CAN_ENCRYPT)


@pytest.fixture
def folder(founded, tmp_path):
    return shutil.copytree(founded.federation.folder, tmp_path / "federation")


@pytest.fixture
def refusal(capsys):
    def run(*arguments, status=2):
        capsys.readouterr()
        assert dubio(*arguments) == status
        return capsys.readouterr().err

    return run


def test_a_description_founds_the_same_charter_as_its_model(founded, model, tmp_path, capsys):
    assert dubio("describe", model, "--out", file := tmp_path / "north.json") == 0
    capsys.readouterr()
    assert dubio("init", tmp_path / "new", file, "--members", 1, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["charter"], result["key"]) == (founded.federation.roster().terms.charter, None)
    assert result["address"] == "127.0.0.1:8002"


@needs_encryption
def test_a_kit_holds_no_code_and_its_keys_are_private(founded):
    kit = founded.kit("north")
    assert {path.suffix for path in kit.rglob("*.*")} == {".crt", ".json", ".key", ".safetensors", ".tenseal"}
    keys = [*founded.folder.rglob("*.key"), *founded.folder.rglob("secret.tenseal")]
    assert [key.stat().st_mode & 0o777 for key in keys] == [0o600] * 5


def test_status_before_any_round(founded, capsys):
    assert dubio("status", founded.federation.folder, "--json") == 0
    status = json.loads(capsys.readouterr().out)
    assert (status["running"], status["encrypted"], status["rounds"]) == (False, CAN_ENCRYPT, [])
    assert [(b["name"], b["state"], b["seen"]) for b in status["banks"]] == [("north", "absent", None)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["enrol", "north"], "enrolled already"),
        (["enrol", "../south"], "cannot name a bank"),
        (["renew", "south"], "is not enrolled"),
        (["remove", "south"], "is not enrolled"),
        (["rollback"], "none to withdraw"),
        pytest.param(
            ["coordinator", "--least-banks", 2],
            "could work out another's encrypted update",
            marks=needs_encryption,
        ),
        (["coordinator", "--every", "0"], "--every is 0"),
        (["coordinator", "--deadline", "soon"], "is not a length of time"),
        (["coordinator", "--fraction", 50], "--fraction is 50"),
        (["bank"], "is not a bank's kit"),
    ],
)
def test_bad_input_is_named(folder, refusal, arguments, words):
    assert words in refusal(arguments[0], folder, *arguments[1:])


@pytest.mark.parametrize(
    "command", [["status"], ["coordinator"], ["rollback"], ["renew"], ["enrol", "north"]]
)
def test_another_folder_is_left_alone(founded, tmp_path, refusal, command):
    assert "holds no federation" in refusal(command[0], tmp_path, *command[1:])
    assert list(tmp_path.iterdir()) == []


def test_init_overwrites_nothing_and_leaves_nothing_when_it_refuses(folder, model, tmp_path, refusal):
    assert "is not empty" in refusal("init", folder, model, "--members", 1)
    assert "at least one model" in refusal("init", new := tmp_path / "new")
    assert "--listen" in refusal("init", new, model, "--members", 1, "--host", "0.0.0.0")
    assert "without scheme or port" in refusal("init", new, model, "--host", "localhost:8002")
    assert not new.exists()


def test_enrolling_needs_the_secrets_and_removing_does_not(folder, refusal):
    shutil.rmtree(folder / "secrets")
    assert "where the founder keeps the secrets" in refusal("enrol", folder, "south")
    assert dubio("remove", folder, "north") == 0


@needs_encryption
def test_a_later_bank_gets_the_same_key_and_no_other_banks_folder(folder, refusal):
    assert "is not empty" in refusal("enrol", folder, "south", "--out", folder / "kits" / "north")
    assert dubio("enrol", folder, "south") == 0
    north, south = (Kit(folder / "kits" / name).secret_key.read_bytes() for name in ("north", "south"))
    assert north == south


def test_a_taken_port_is_named(founded, folder, refusal):
    with socket.create_server(("127.0.0.1", founded.port)):
        assert f"127.0.0.1:{founded.port} is taken" in refusal("coordinator", folder, status=1)


def test_expired_certificates_are_named_and_renewed(folder, refusal, monkeypatch):
    from dubio.feedback.federation.flare import certificates

    with monkeypatch.context() as patch:
        patch.setattr(certificates, "LIFE", timedelta(minutes=-1))
        assert (dubio("renew", folder), dubio("renew", folder, "north")) == (0, 0)
    assert "coordinator.crt expired on" in refusal("coordinator", folder)
    assert "bank.crt expired on" in refusal("bank", kit := folder / "kits" / "north")
    assert dubio("renew", folder, "north") == 0
    assert certificates.identify_bank(Kit(kit).credentials).startswith("north-")


@pytest.mark.parametrize(
    ("copies", "words"),
    [
        ({"bank.key": "coordinator.key"}, "do not belong together"),
        ({"bank.key": "coordinator.key", "bank.crt": "coordinator.crt"}, "is not a bank's"),
        ({"root.crt": "coordinator.crt"}, "are of two federations"),
        pytest.param(
            {"secret.tenseal": "adding.tenseal"}, "is the coordinator's key", marks=needs_encryption
        ),
        pytest.param({"secret.tenseal": "root.crt"}, "secret.tenseal is damaged", marks=needs_encryption),
        ({"kit.json": "federation.json"}, "kit.json is damaged"),
    ],
)
def test_a_muddled_kit_is_refused(folder, refusal, copies, words):
    for target, source in copies.items():
        shutil.copy(folder / source, folder / "kits" / "north" / target)
    assert words in refusal("bank", folder / "kits" / "north")


def test_a_kit_cannot_turn_tls_off(folder, refusal):
    file = Kit(folder / "kits" / "north").invitation_file
    file.write_text(file.read_text().replace("127.0.0.1", "127.0.0.1:1?connection_security=clear&x="))
    assert "neither a host name" in refusal("bank", file.parent)


def test_without_flare_the_commands_say_what_to_install_and_status_works(folder):
    script = """
import sys
from dubio.cli.app import main
sys.modules["nvflare"] = None
commands = [["status"], ["coordinator"], ["bank"], ["enrol", "south"], ["init", "model"]]
print([main(["federation", name, sys.argv[1], *rest]) for name, *rest in commands])
"""
    ran = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=True)
    assert ran.stdout.endswith("[0, 2, 2, 2, 2]\n")
    assert ran.stderr.count("[federation]") == 4


@needs_encryption
def test_without_tenseal_only_encryption_asks_for_its_extra(folder, model, tmp_path, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "tenseal", None)
    monkeypatch.delitem(sys.modules, "dubio.feedback.federation.flare.encryption")
    assert "[encryption]" in refusal("bank", folder / "kits" / "north")
    assert "[encryption]" in refusal("coordinator", folder)
    assert "[encryption]" in refusal("init", tmp_path / "new", model, "--members", 1, "--encrypt")
    assert dubio("init", tmp_path / "new", model, "--members", 1) == 0
    assert dubio("enrol", tmp_path / "new", "south") == 0
