"""A coordinator and three banks as processes, over mutual TLS. Only their training is scripted."""

import json
import shutil
import socket
import ssl

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from dubio.feedback.federation.folders import Credentials, Kit
from dubio.feedback.federation.packing import Plain
from dubio.feedback.federation.remote import GONE
from dubio.feedback.federation.rounds import FAILED, LATE
from dubio.infra.local.ports import free_ports
from dubio.models.federated.spec import load_charter
from tests.feedback.federation.alliance import Alliance, dubio, needs_encryption

pytestmark = [pytest.mark.long, pytest.mark.server]  # the coordinator

ALL = (1.15, 0.005)
"""The factor and shift of the average of the banks in scripted.py, at shares of 0.5, 0.3 and 0.2."""
WITHOUT_C = (1.3125, -0.00125)
"""At 0.625 and 0.375."""


class ScriptedAlliance(Alliance):
    """Its banks are always ready, so a round is always open, and waits for the test's orders."""

    def start_all(self):
        self.start_coordinator()
        for bank in "abc":
            self.start_bank(bank)

    def start_bank(self, name, kit=None):
        (home := self.folder / name).mkdir(exist_ok=True)
        command = ["federation", "bank", kit or self.kit(name), "--home", home]
        self.start(name, *command, program="tests.feedback.federation.scripted")

    def order(self, number, order, banks="abc"):
        for bank in banks:
            (self.folder / bank / f"{order}-{number}").touch()

    def full_round(self):
        """The number of a round in which all three are training. Rounds that lack a bank are made to fail."""

        def has_begun():
            nonlocal played
            *earlier, played = self.rounds() or [None]
            is_full = played and played.outcome == "open" and played.sampled == list("abc")
            for stale in earlier if is_full or not played else [*earlier, played]:
                self.order(stale.number, "fail")
            return is_full and all(self._awaits_order(bank, played.number) for bank in "abc")

        played = None
        self.wait_until(has_begun)
        return played.number

    def _awaits_order(self, bank, number):
        """A round that an earlier test has given its orders may still be open."""
        return {path.name for path in (self.folder / bank).glob(f"*-{number}")} == {f"start-{number}"}

    def ending(self, number):
        self.wait_until(lambda: self.rounds()[number - 1].outcome != "open")
        return self.rounds()[number - 1]

    def weights(self, bank, name):
        self.wait_until((self.folder / bank / name).exists)
        return load_file(self.folder / bank / name)

    def first_result(self):
        self.start_all()
        self.order(number := self.full_round(), "train")
        return self.weights("a", f"result-{number}")


def assert_close(found, start, factor=1, shift=0):
    assert found.keys() == start.keys()
    for name, array in start.items():
        np.testing.assert_allclose(found[name], factor * array + shift, rtol=1e-5, atol=1e-5)


@pytest.fixture(scope="module")
def plain(model, tmp_path_factory):
    """The tests share it, and each leaves it running."""
    with ScriptedAlliance(tmp_path_factory.mktemp("plain"), model, "abcd") as alliance:
        alliance.first = alliance.first_result()
        yield alliance


def test_a_round_averages_the_banks_by_their_labels(plain):
    assert_close(plain.first, load_charter(plain.federation.charter).weights, *ALL)


@needs_encryption
def test_an_encrypted_round_gives_the_plain_rounds_result(plain, model, tmp_path):
    with ScriptedAlliance(tmp_path, model, "abc", "--encrypt") as encrypted:
        shutil.rmtree(encrypted.federation.secrets)
        assert_close(encrypted.first_result(), plain.first)
        for kept in encrypted.federation.rounds.glob("*.weights"):
            with pytest.raises(ValueError, match="not weights"):
                Plain().unpack(kept.read_bytes())

        encrypted.full_round()
        assert [encrypted.stop(name) for name in ("coordinator", *"abc")] == [0, 0, 0, 0]
        assert encrypted.rounds()[-1].outcome == "interrupted"


def test_only_the_coordinator_listens_and_only_on_loopback(plain):
    for name, process in plain.processes.items():
        sockets = psutil.Process(process.pid).net_connections()
        listening = [tuple(socket.laddr) for socket in sockets if not socket.raddr]
        assert listening == ([("127.0.0.1", plain.port)] if name == "coordinator" else [])
        assert psutil.Process(process.pid).children() == []  # so SIGKILL can leave no orphan


def test_a_bank_killed_in_mid_round_is_left_out_and_catches_up(plain):
    number = plain.full_round()
    plain.kill("c")
    plain.order(number, "train", "ab")
    played, start = plain.ending(number), plain.weights("a", f"start-{number}")
    assert (played.shares, played.dropped) == ({"a": 0.625, "b": 0.375}, {"c": GONE})
    assert_close(plain.weights("a", f"result-{number}"), start, *WITHOUT_C)

    plain.start_bank("c")
    plain.order(plain.full_round(), "fail")
    assert_close(plain.weights("c", f"result-{number}"), start, *WITHOUT_C)


def test_a_bank_that_raises_is_left_out_and_keeps_its_error(plain, capsys):
    plain.order(number := plain.full_round(), "fail", "c")
    plain.order(number, "train", "ab")
    assert plain.ending(number).dropped == {"c": FAILED}
    assert dubio("status", plain.federation.folder) == 0
    shown = capsys.readouterr().out
    assert f"Round {number}: averaged a 62%, b 38%. Without c: {FAILED}." in shown
    assert "card 4417" in plain.log("c")
    assert "card 4417" not in shown + plain.log("coordinator")


def test_a_killed_coordinator_resumes_and_waits_for_no_late_bank(plain):
    plain.order(before := plain.full_round(), "train")
    result = plain.weights("a", f"result-{before}")
    interrupted = plain.full_round()
    plain.kill("coordinator")
    plain.order(interrupted, "train")
    plain.start_coordinator("--deadline", "3s")
    assert plain.ending(interrupted).outcome == "interrupted"

    number = plain.full_round()
    assert number > interrupted
    assert_close(plain.weights("a", f"start-{number}"), result)
    plain.order(number, "train", "ab")
    while plain.ending(number).outcome != "averaged":  # on a slow machine, others are late too
        plain.order(number := plain.full_round(), "train", "ab")
    assert plain.ending(number).dropped == {"c": LATE}
    assert_close(plain.weights("a", f"result-{number}"), result, *WITHOUT_C)

    assert plain.stop("coordinator") == 0
    plain.start_coordinator()


@pytest.fixture
def public_authority(tmp_path, monkeypatch):
    """Not the federation's, but one that the system trusts in the processes that the test starts."""
    from dubio.feedback.federation.flare.certificates import found_authority

    found_authority(authority := Credentials(*(tmp_path / name for name in ("ca.crt", "ca.crt", "ca.key"))))
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.root))
    return authority


def test_a_bank_takes_no_coordinator_from_the_systems_authorities(plain, public_authority, tmp_path):
    from dubio.feedback.federation.flare.certificates import COORDINATOR, issue

    other = Credentials(*(tmp_path / name for name in ("root.crt", "other.crt", "other.key")))
    issue(COORDINATOR, other, public_authority, "127.0.0.1")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(other.certificate, other.key)
    kit = Kit(shutil.copytree(plain.kit("d"), tmp_path / "kit"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        invitation = kit.invitation_file.read_text().replace(str(plain.port), str(server.getsockname()[1]))
        kit.invitation_file.write_text(invitation)
        plain.start_bank("misled", kit.folder)
        try:
            for _ in range(2):  # it tries again, and is no less strict then
                with server.accept()[0] as connection, pytest.raises((ssl.SSLError, ConnectionResetError)):
                    tls.wrap_socket(connection, server_side=True).close()
        finally:
            plain.kill("misled")


def test_a_bank_that_was_never_enrolled_is_refused(plain, public_authority, tmp_path):
    """It has all that is public, and even an enrolled bank's name, in another authority's certificate."""
    from dubio.feedback.federation.flare.certificates import issue

    kit = Kit(shutil.copytree(plain.kit("d"), tmp_path / "kit"))
    issue(plain.federation.roster().identities["d"], kit.credentials, public_authority)
    roots = public_authority.root, plain.federation.credentials.root
    kit.credentials.root.write_bytes(b"".join(root.read_bytes() for root in roots))

    plain.start_bank("stranger", kit.folder)
    plain.wait_until(lambda: "rejects this bank's certificate" in plain.log("stranger"))
    assert plain.stop("stranger") == 0
    assert "d is connected" not in plain.log("coordinator")


def test_a_job_that_carries_code_is_refused(plain, tmp_path):
    kit, (port,) = Kit(shutil.copytree(plain.kit("d"), tmp_path / "kit")), free_ports(1)
    kit.invitation_file.write_text(kit.invitation_file.read_text().replace(str(plain.port), str(port)))
    plain.start("jobs", plain.federation.folder, "d", port, program="tests.feedback.federation.jobs")
    plain.start_bank("d", kit.folder)
    plain.processes["jobs"].wait(120)
    assert (plain.stop("jobs"), plain.stop("d")) == (0, 0)

    assert "The bank answers a question with {'yes': True}" in plain.log("jobs")
    assert plain.log("d").count("Refused admin/admin from coordinator") == 2
    assert "Refused sm__STREAM/sm__DATA from coordinator" in plain.log("d")
    assert "The job ran." not in plain.log("d")


def test_a_renewed_kit_ends_the_old_one_and_a_removed_bank_is_asked_nothing(plain, capsys):
    number = plain.full_round()
    assert dubio("renew", plain.federation.folder, "c") == 0
    plain.wait_until(lambda: plain.states()["c"] == "absent")
    plain.order(number, "train")
    assert "c" in plain.ending(number).dropped

    plain.kill("c")
    plain.start_bank("c")
    plain.full_round()
    plain.wait_until(lambda: plain.states()["c"] == "connected")
    assert dubio("remove", plain.federation.folder, "d") == 0
    plain.start_bank("d")
    plain.wait_until(lambda: "is ignored while it is not enrolled" in plain.log("coordinator"))
    plain.kill("d")

    capsys.readouterr()
    assert dubio("status", plain.federation.folder, "--json") == 0
    status = json.loads(capsys.readouterr().out)
    assert (status["running"], [bank["name"] for bank in status["banks"]]) == (True, ["a", "b", "c"])
