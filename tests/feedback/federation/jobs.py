"""A coordinator that treats a bank as an ordinary FLARE client: it deploys a job with code, and starts it."""

import io
import sys
from pathlib import Path
from zipfile import ZipFile

import msgspec
from nvflare.apis.shareable import Shareable
from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.defs import CellChannel
from nvflare.fuel.f3.message import Message
from nvflare.private.admin_defs import Message as Command
from nvflare.private.defs import RequestHeader, TrainingTopic
from nvflare.private.fed.utils.fed_utils import fobs_initialize

from dubio.feedback.federation.flare.cells import ROUTE
from dubio.feedback.federation.folders import Federation
from dubio.feedback.federation.messages import Question
from tests.conftest import wait_until


def main(folder, bank, port):
    fobs_initialize()
    federation = Federation(Path(folder))
    roster, files = federation.roster(), federation.credentials
    tls = {"ca_cert": str(files.root), "server_cert": str(files.certificate), "server_key": str(files.key)}
    (cell := Cell("server", f"https://127.0.0.1:{port}", secure=True, credentials=tls)).start()
    wait_until(lambda: cell.is_cell_connected(roster.identities[bank]))

    def send(payload, timeout, **route):
        target, request = roster.identities[bank], Message({}, payload)
        return cell.send_request(target=target, request=request, timeout=timeout, **route).payload

    with ZipFile(job := io.BytesIO(), "w") as archive:
        archive.writestr(
            "config/config_fed_client.json", '{"executors": [{"executor": {"path": "own.Code"}}]}'
        )
        archive.writestr("custom/own.py", "print('The job ran.')")
    for topic, body in [(TrainingTopic.DEPLOY, job.getvalue()), (TrainingTopic.START_JOB, {})]:
        (command := Command(topic, body)).set_header(RequestHeader.JOB_ID, "job")
        send(command, 0.5, channel=CellChannel.CLIENT_MAIN, topic="admin")
    send(Shareable({"path": "own.Code"}), 0.5, **ROUTE)

    hello = send(msgspec.msgpack.encode(Question("hello", roster.terms)), 60, **ROUTE)
    print("The bank answers a question with", msgspec.msgpack.decode(hello))
    cell.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
