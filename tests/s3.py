"""A real S3 server for tests, chaos runs and benchmarks: SeaweedFS, on loopback and without telemetry."""

import json
import os
import secrets
import shutil
from contextlib import contextmanager, suppress
from dataclasses import replace
from tempfile import TemporaryDirectory
from uuid import uuid4

from dubio.errors import ServiceError
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.process import ServerProcess
from dubio.infra.settings import Settings
from tests.conftest import wait_until

BUCKET, KEY_ID, REGION = "dubio", "dubio-tests", "us-east-1"
PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


class S3Server:
    """Its `options` are the fields of `Settings` that reach it: always an endpoint, a region and keys."""

    def __init__(self, folder, sockets):
        if not shutil.which("weed"):
            raise ServiceError("SeaweedFS's `weed` is not on PATH. `make server-programs` installs it.")
        self.folder, self._secret, ports = folder, secrets.token_hex(20), free_ports(len(PORTS))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "secret").write_text(self._secret)
        keys = [{"accessKey": KEY_ID, "secretKey": self._secret}]
        user = {"name": "dubio", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        # Else a write would wait 15 seconds for six more volumes.
        (folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
        self.options = {
            "s3_endpoint": f"http://{LOOPBACK}:{ports[0]}",
            "s3_region": REGION,
            "s3_key_id": KEY_ID,
            "s3_secret_file": folder / "secret",
        }
        self._command = [
            *("weed", "server", "-s3", "-dir=.", "-s3.config=s3.json", "-master.telemetry=false"),
            *(f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", f"-s3.ip.bind={LOOPBACK}", "-s3.port.iceberg=0"),
            *(f"-filer.localSocket={sockets}/filer", f"-s3.localSocket={sockets}/s3"),
            *("-volume.max=100", "-master.volumeSizeLimitMB=1024", "-volume.minFreeSpace=0"),
            *("-volume.preStopSeconds=0", "-master.electionTimeout=1s"),
            *(f"-{name}={port}" for name, port in zip(PORTS, ports, strict=True)),
        ]

    def start(self):
        with open(os.devnull) as nothing:  # noqa: PTH123
            self.process = ServerProcess("SeaweedFS", self._command, self.folder, nothing.fileno())
        wait_until(self._takes_writes, pause=0.2)

    def _takes_writes(self):
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session

        self.process.require_alive()
        client = Session().create_client(
            "s3",
            endpoint_url=self.options["s3_endpoint"],
            region_name=REGION,
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=self._secret,
            config=Config(retries={"total_max_attempts": 1}, defaults_mode="legacy", proxies={}),
        )
        with suppress(BotoCoreError, ClientError):
            client.create_bucket(Bucket=BUCKET)
        with suppress(BotoCoreError, ClientError):
            return client.put_object(Bucket=BUCKET, Key="ready", Body=b"x" * 10_000)
        return False


@contextmanager
def s3_server(folder):
    with TemporaryDirectory() as sockets:  # a socket's path must be short
        server = S3Server(folder, sockets)
        try:
            server.start()
            yield server
        finally:
            server.process.kill()


def on_s3(settings: Settings, options) -> Settings:
    """The same deployment, with its ledger and models under a new prefix on that server."""
    return replace(settings, storage=f"s3://{BUCKET}/{uuid4().hex[:8]}", **options)
