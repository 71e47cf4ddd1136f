"""A broken feed on real Kafka, as an operator comes to know of it."""

import json
from dataclasses import replace

from dubio.cli.app import main
from dubio.infra.local.ports import free_ports
from dubio.offline.publishing import transaction_events
from tests.conftest import wait_until
from tests.deployment import decisions, metrics, scorer, send, server_flags, wait_until_decided


def test_an_incident_shows_in_decisions_the_log_a_metric_and_doctor_until_it_ends(
    settings, model, history, capsys, tmp_path
):
    def pay(batch):
        send(settings, *((event.record.key, event.record.value) for event in transaction_events(batch)))
        wait_until_decided(settings, process)

    def doctor():
        status = main(["doctor", *server_flags(settings), "--json"])
        findings = json.loads(capsys.readouterr().out)["findings"]
        return status, next(one["message"] for one in findings if one["check"] == "feed")

    (port,), payments = free_ports(1), history.transactions
    log = tmp_path / "log"
    with log.open("w") as file, scorer(settings, model, "--metrics-port", port, stderr=file) as process:
        pay(replace(payments[:1000], amounts=payments.amounts[:1000] * 100))
        wait_until(lambda: metrics(port).get(("dubio_feed_incident", "amount")) == 1)
        status, message = doctor()
        assert (status, "without amount" in message) == (1, True)
        assert sum(one.get("degraded") == ["amount", "profiles"] for one in decisions(settings)) > 800

        pay(payments[1000:2000])
        wait_until(lambda: not metrics(port).get(("dubio_feed_incident", "amount")))
        assert doctor()[0] == 0
    assert "amount is far larger than usual" in log.read_text()
    assert "incident of amount is over" in log.read_text()
