import os
import shutil
import signal
import subprocess
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psycopg
import pytest

from dubio.errors import ServiceError
from dubio.feedback.ledger.ledger import Ledger
from dubio.infra.settings import Settings
from tests.conftest import required, wait_until
from tests.feedback.review.reviews import Office

OFF_THE_PATH = "usr/lib/postgresql/*/bin", "opt/homebrew/opt/postgresql*/bin", "usr/local/opt/postgresql*/bin"


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


@pytest.fixture(scope="session")
def postgresql():
    """The folder of a real server's socket."""
    folders = [str(folder) for pattern in OFF_THE_PATH for folder in Path("/").glob(pattern)]
    with required():
        if not (initdb := shutil.which("initdb", path=os.pathsep.join([*folders, os.environ["PATH"]]))):
            raise ServiceError("PostgreSQL is not installed.")

    def answers():
        with (
            suppress(psycopg.OperationalError),
            psycopg.connect(host=folder, user="dubio", dbname="postgres"),
        ):
            return True

    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.geteuid())
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        subprocess.run(
            [initdb, "data", "-U", "dubio", "-A", "trust", "-E", "UTF8", "--no-sync"], check=True, **options
        )
        command = [Path(initdb).with_name("postgres"), "-D", "data", "-k", folder, "-h", "", "-F"]
        with subprocess.Popen(command, **options) as server:
            try:
                wait_until(answers)
                yield folder
            finally:
                server.send_signal(signal.SIGINT)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """Of an empty database."""
    if request.param == "sqlite":
        return ""
    folder, name = request.getfixturevalue("postgresql"), f"test_{uuid4().hex}"
    with psycopg.connect(host=folder, user="dubio", dbname="postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"postgresql://dubio@/{name}?host={folder}"


@pytest.fixture
def office(database_url, tmp_path):
    with closing(Office(Settings(home=tmp_path, database=database_url))) as office:
        yield office


@pytest.fixture
def ana(office):
    return office.hire("ana")


@pytest.fixture
def ben(office):
    return office.hire("ben")


@pytest.fixture
def served_office(settings, database_url):
    """One whose deployment is on the real Kafka."""
    with closing(Office(replace(settings, database=database_url))) as office:
        yield office
