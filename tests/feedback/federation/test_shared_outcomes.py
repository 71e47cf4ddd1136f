"""Three banks and their coordinator as processes over TLS. The third has Kafka, Redis and a scorer."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

from dubio.cli.app import main
from dubio.feedback.federation.status import read_status
from dubio.models.data.profiles import MERCHANT
from dubio.models.storage import load_bundle
from dubio.stream.profiles.outcome_tables import BUCKET, EVERYONE
from dubio.stream.profiles.shared import shared_table
from dubio.stream.state.stores import RedisStore
from tests.deployment import decisions, server_flags, wait_until_decided
from tests.feedback.federation.alliance import Alliance, needs_encryption
from tests.feedback.federation.merchants import START, open_bank, payments, with_frauds_at

pytestmark = pytest.mark.long

RULE = """
[[rule]]
name = "known-elsewhere"
when = "shared_frauds(merchant_id, '2d') = 8 AND amount = 21"
then = "decline"
"""


@pytest.mark.parametrize("flags", [(), pytest.param(("--encrypt",), marks=needs_encryption)], ids=str)
def test_a_merchants_frauds_at_two_banks_raise_its_risk_at_a_third(flags, settings, sharing_model, tmp_path):
    def dubio(*arguments):
        assert main([*map(str, arguments), *server_flags(settings)]) == 0

    def days_in_redis():
        table = shared_table(MERCHANT)
        return len(store.read({table: [EVERYONE]})[0][table].get(EVERYONE, b"")) // BUCKET.itemsize

    bundle, store = load_bundle(sharing_model), RedisStore(settings)
    banks = {"west": open_bank(settings, bundle, payments(10, 100, seed=0))}
    for seed, name in enumerate(["north", "south"], 1):
        table = payments(10, 100, seed)  # so that the model's totals over a week are known
        table = table.replace({"merchant_id": {"m0": "breached", "m1": "sound"}})
        is_late = table.timestamp >= START + pd.Timedelta(days=5)
        breach = with_frauds_at("breached", table[is_late & (table.merchant_id != "breached")], 2)
        table = pd.concat([table[~is_late], breach])
        banks[name] = open_bank(replace(settings, home=tmp_path / name), bundle, table)
    (rules := tmp_path / "rules.toml").write_text(RULE)
    # West knows the cards, and has never seen either merchant.
    probes = [(merchant, amount) for merchant in ("breached", "sound") for amount in (20, 21)]
    pd.DataFrame(probes, columns=["merchant_id", "amount"]).assign(
        transaction_id=[f"{merchant}-{amount}" for merchant, amount in probes],
        card_id=[f"c0-{n}" for n in range(4)],
        currency="EUR",
        timestamp=START + pd.Timedelta(days=9, hours=23, minutes=59),
    ).to_parquet(file := tmp_path / "probes.parquet")

    with Alliance(tmp_path, sharing_model, banks, "--share", "merchant_id", *flags) as alliance:
        shutil.rmtree(alliance.federation.secrets)
        alliance.start_coordinator()
        for name, its in banks.items():
            alliance.start(name, "federation", "bank", alliance.kit(name), *server_flags(its))
        alliance.start(
            "feedback", "feedback", "--interval=0.3", "--retrain-every=never", *server_flags(settings)
        )
        alliance.start("scorer", "score", sharing_model, "--rules", rules, *server_flags(settings))
        alliance.wait_until(lambda: days_in_redis() == 8)
        dubio("produce", file)
        wait_until_decided(settings, alliance.processes["scorer"])
        assert read_status(alliance.federation).latest_sum == "2025-01-08"
        assert "Added the counts of 2025-01-08 from north, south, west." in alliance.log("coordinator")

    found = {one["transaction_id"]: one for one in decisions(settings)}
    assert found["breached-20"]["fraud_probability"] > 0.3 > 0.1 > found["sound-20"]["fraud_probability"]
    assert "merchant-history" in found["breached-20"]["reason_codes"]
    assert {name for name, one in found.items() if one.get("rule")} == {"breached-21"}
