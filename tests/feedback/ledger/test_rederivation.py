"""Features of rows that were scored before a model had them."""

import numpy as np

from dubio.clock import DAY
from dubio.feedback.ledger.rederivation import inputs_of
from dubio.models.bundle import Contract
from dubio.models.data.profiles import CARD, MERCHANT, Statistic
from dubio.models.data.roles import Roles
from tests.feedback.ledgers import label_rows, scored_rows
from tests.stream.profiles.definitions import expected
from tests.stream.profiles.streams import BUSY, DELAY, SCHEMA, column, stream

RECORDED = Statistic(CARD, "count", "1d")
NEW = (
    Statistic(("device", "region"), "mean_amount", "1d"),
    Statistic(("device",), "uniques", "1h", CARD),
    Statistic(("device",), "fraud_risk", "7d"),
    Statistic(MERCHANT, "fraud_share", "1d"),
)
BARE = Contract(
    roles=Roles(card="c", merchant="m"), schema=SCHEMA, derived=(), currency=None, label_delay=DELAY
)


def test_a_missing_feature_is_derived_as_a_scorer_would_have_and_a_recorded_one_is_kept(ledger, monkeypatch):
    rows = [
        row._replace(
            priced=True, time=row.time + 10 * place, label_time=row.time + 10 * place + place % 7 * DAY // 2
        )
        for place, row in enumerate(stream(0, 300, BUSY))
    ]
    ids, times = np.arange(len(rows)), column(rows, "time", np.int64)
    sent = {name: column(rows, name, object) for name in ("card_id", "merchant_id")} | {
        "amount": column(rows, "amount"),
        "features.device": column(rows, "device", object),
        "features.region": column(rows, "region", np.float32),
        f"derived.{RECORDED.name}": np.full(len(rows), -1, np.float32),
    }
    ledger.scored.append(scored_rows(ids, (times + 0.5) / DAY, **sent), {}, int(times[-1]))
    labels, known_at = column(rows, "label"), (column(rows, "label_time") + 0.5) / DAY
    known = ~np.isnan(labels)
    ledger.labels.append(label_rows(ids[known], known_at[known], labels[known] == 1), {}, 0)

    entries = ids[:200:-3]
    table = inputs_of(ledger, entries, BARE.declaring([RECORDED, *NEW]))
    assert set(table[f"derived.{RECORDED.name}"].to_pylist()) == {-1}
    for one in NEW:
        defined = np.fromiter(expected(one, rows, entries), float)
        assert np.nanmax(defined) > 0
        np.testing.assert_allclose(table[f"derived.{one.name}"].to_numpy(), defined, 1e-5, err_msg=one.name)

    monkeypatch.setattr("dubio.feedback.ledger.rederivation.MOST_ROWS", 100)
    table = inputs_of(ledger, entries, BARE.declaring([RECORDED, *NEW]))
    assert [table[f"derived.{one.name}"].null_count for one in (RECORDED, NEW[0])] == [0, len(entries)]
