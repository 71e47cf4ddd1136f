"""The how-to page, run as it is written."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from dubio.cli.app import main
from dubio.infra.kafka.topics import Topic, create_topics
from tests import deployment
from tests.test_manual import blocks

PAGE, TOPIC = "docs/how-to/debezium.md", "bank.public.payments"


def test_the_page_takes_a_debezium_topic_to_decisions(settings, issuer_model, tmp_path, monkeypatch, capsys):
    topic = settings.prefix + TOPIC  # the broker is shared
    own = replace(settings, topic_name=(f"transactions={topic}",))
    (event,), (toml,), (rates,), (script,) = (blocks(PAGE, kind) for kind in ("json", "toml", "csv", "sh"))
    inspect, topics, score = (shlex.split(line.replace(TOPIC, topic))[1:] for line in script.splitlines())
    create_topics(own, 1)
    deployment.send(own, (b'{"payload":{"card_token":"c-9  "}}', event.encode()))
    monkeypatch.chdir(tmp_path)
    Path("model").symlink_to(issuer_model)

    def inspected():
        capsys.readouterr()
        assert main([*inspect, "--json", *deployment.server_flags(settings)]) == 0
        return json.loads(capsys.readouterr().out)

    unmapped = inspected()
    assert unmapped["understood"] == 0
    assert "Debezium" in next(iter(unmapped["refusals"]))
    assert "payload.after.amount_cents" in unmapped["paths"]
    assert {"currency=payload.after.currency", "features=payload.after"} <= set(unmapped["suggested_fields"])

    Path("dubio.toml").write_text(toml.replace(TOPIC, topic))
    Path("rates.csv").write_text(rates)
    mapped = inspected()
    assert (mapped["understood"], mapped["unconverted"]) == (1, 0)
    assert list(mapped["features"].values()) == [{"missing": 0, "unknown": 0}] * 6
    assert mapped["unread"] == ["payload.before", "payload.op", "payload.source", "schema"]
    assert main([*inspect, *deployment.server_flags(settings)]) == 0
    assert "IP Risk" in capsys.readouterr().out

    assert main([*topics, *deployment.server_flags(settings)]) == 0
    with deployment.service(settings, *score) as scorer:
        deployment.wait_until_decided(own, scorer)
    (decision,) = deployment.decisions(settings)
    assert (decision["transaction_id"], decision["card_id"], decision["action"]) == ("1001", "c-9", "decline")
    (row,) = deployment.scored(settings).to_pylist()
    assert (row["amount"], row["original_amount"], row["original_currency"]) == (
        pytest.approx(36.8),
        40,
        "USD",
    )
    assert deployment.read(settings, Topic.DEAD_LETTERS) == []
