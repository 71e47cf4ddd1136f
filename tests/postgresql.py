"""A real PostgreSQL server, which listens only on a socket in its own folder."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psycopg

from dubio.errors import ServiceError
from tests.conftest import wait_until

OFF_THE_PATH = "usr/lib/postgresql/*/bin", "opt/homebrew/opt/postgresql*/bin", "usr/local/opt/postgresql*/bin"


class PostgreSQL:
    def __init__(self, folder):
        folders = [str(one) for pattern in OFF_THE_PATH for one in Path("/").glob(pattern)]
        if not (initdb := shutil.which("initdb", path=os.pathsep.join([*folders, os.environ["PATH"]]))):
            raise ServiceError("PostgreSQL is not installed.")
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        shutil.chown(folder, user or os.geteuid())
        self._folder, self._options = folder, {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        self._command = [Path(initdb).with_name("postgres"), "-D", "data", "-k", folder, "-h", "", "-F"]
        making = [initdb, "data", "-U", "dubio", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(making, check=True, **self._options)

    def start(self):
        self._process = subprocess.Popen(self._command, **self._options)
        wait_until(self._answers)

    def crash(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self):
        """Its URL."""
        name = f"test_{uuid4().hex}"
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://dubio@/{name}?host={self._folder}"

    def _connect(self):
        return psycopg.connect(host=self._folder, user="dubio", dbname="postgres", autocommit=True)

    def _answers(self):
        with suppress(psycopg.OperationalError), self._connect():
            return True


@contextmanager
def postgresql_server():
    with TemporaryDirectory() as folder:
        server = PostgreSQL(folder)
        try:
            server.start()
            yield server
        finally:
            server.crash()
