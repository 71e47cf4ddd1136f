"""A federation on loopback, with its coordinator and banks as processes."""

import platform
import sys

import pytest

from dubio.cli.app import main
from dubio.feedback.federation.folders import Federation
from dubio.feedback.federation.status import read_status
from dubio.infra.local.ports import free_ports
from tests.conftest import required, wait_until
from tests.forks import Forked

CAN_ENCRYPT = (sys.platform, platform.machine()) == ("linux", "x86_64") and sys.version_info < (3, 14)
needs_encryption = pytest.mark.skipif(not CAN_ENCRYPT, reason="TenSEAL has no wheel for this platform.")


def dubio(*arguments):
    return main(["federation", *map(str, arguments)])


class Alliance:
    def __init__(self, folder, model, banks, *flags):
        with required():
            import nvflare  # noqa: F401

        self.folder, self.federation, self.processes = folder, Federation(folder / "federation"), {}
        (self.port,) = free_ports(1)
        assert dubio("init", self.federation.folder, model, "--port", self.port, "--members", 1, *flags) == 0
        for bank in banks:
            assert dubio("enrol", self.federation.folder, bank) == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)
        for log in self.folder.glob("*.log"):
            print(f"{log.name}:\n{log.read_text()}")

    def kit(self, bank):
        return self.federation.folder / "kits" / bank

    def start(self, name, *arguments, program="dubio"):
        command = [sys.executable, "-m", program, *map(str, arguments)]
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = Forked(command, stdout=log, stderr=log)

    def start_coordinator(self, *flags, every=0.5):
        self.start(
            "coordinator", "federation", "coordinator", self.federation.folder, f"--every={every}s", *flags
        )

    def stop(self, name):
        """Its exit status after SIGTERM."""
        self.processes[name].terminate()
        self.processes[name].wait(60)
        return self.processes.pop(name).returncode

    def kill(self, name):
        self.processes[name].kill()
        self.processes.pop(name).wait()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def rounds(self):
        return read_status(self.federation).rounds

    def states(self):
        return {bank.name: bank.state for bank in read_status(self.federation).banks}

    def wait_until(self, condition):
        def holds():
            for name, process in self.processes.items():
                assert process.poll() is None, f"{name} has exited:\n{self.log(name)}"
            return condition()

        wait_until(holds, patience=300)  # a round trains at three banks, on cores that other tests share
