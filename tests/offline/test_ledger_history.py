import json

import numpy as np
import pyarrow as pa
import pytest

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.errors import InputError
from dubio.feedback.ledger.ledger import Ledger
from dubio.offline.ledger_history import read_ledger
from dubio.offline.options import Reading
from tests.feedback.ledgers import label_rows, scored_rows
from tests.stream.batches import VISA_TOKEN

IDS = np.arange(400)
DAYS = 20_000 + IDS / 10


def written(folder, features=lambda n: {}, **more):
    """Forty days, in which every 20th payment is charged back after a day."""
    ledger, now = Ledger(folder), int(DAYS[-1] * DAY)
    kept = pa.array([json.dumps(features(n)) if features(n) else None for n in range(400)], pa.string())
    ledger.scored.append(scored_rows(IDS, DAYS, kept=kept, **more), {}, now)
    ledger.labels.append(label_rows(IDS[::20], DAYS[::20] + 1), {}, now)
    return ledger


def read(ledger, **options):
    return read_ledger(ledger, Reading(**options), None, 10 * DAY)


def test_only_mature_silence_on_sound_approved_payments_is_genuine(tmp_path):
    ledger = written(tmp_path, declined=IDS == 1, reason=np.where(IDS == 2, "degraded", "certain"))
    ledger.scored.append(scored_rows([3], DAYS[3]), {}, ledger.now)
    history = read(ledger).history

    assert history.transactions.ids.tolist() == [str(n) for n in range(300) if n != 2]
    np.testing.assert_array_equal(history.labels[:3], [1, np.nan, 0])
    np.testing.assert_array_equal(history.label_times[:3], [20_001 * DAY, np.nan, np.nan])
    assert np.nansum(history.labels) == 15


def test_kept_features_get_their_kinds_as_in_a_file(tmp_path):
    def features(n):
        numbers = {"score": n / 7, "mcc": 5411, "shop": n % 3, "noise": n}
        return numbers | {
            "code": f"{n % 9}",
            "opened": f"2024-01-{n % 28 + 1:02}T08:{n % 60:02}:00Z",
            "pan": VISA_TOKEN,
        }

    history = read(written(tmp_path, features), categorical=("Shop",), ignore=("noise",)).history
    schema = history.transactions.features.schema
    assert (schema.numeric, schema.categorical) == (("opened", "score"), ("code", "mcc", "shop"))
    assert (history.roles.dates, set(history.roles.ignore)) == (("opened",), {"noise", "pan"})


def test_rows_that_predate_a_feature_only_warm_the_profiles(tmp_path, caplog):
    period = read(written(tmp_path, lambda n: {"device": "d"} if n >= 100 else {}))
    assert (period.start, len(period.rows)) == (100, 200)
    assert "100 of 300 labelled payments, which predate device" in caplog.text


def test_a_feature_that_few_rows_have_is_used_only_on_request_and_is_not_ignored(tmp_path):
    ledger = written(tmp_path, lambda n: {"device": "d"} if n >= 270 else {})
    period = read(ledger)
    assert (period.start, period.history.transactions.features.schema.names) == (0, ())
    assert "270 of the 300" in period.history.left_out["device"]
    assert period.history.roles.ignore == ()
    assert read(ledger, include=("device",)).start == 270


def test_from_and_until_choose_the_rows(tmp_path):
    period = read(written(tmp_path), since="2024-10-05", until="2024-10-07")  # days 20,001 and 20,003
    assert period.rows.transactions.ids.tolist() == [str(n) for n in range(10, 30)]


def test_an_unknown_column_is_refused(tmp_path):
    with pytest.raises(InputError, match='no feature "devise", which --ignore names'):
        read(written(tmp_path), ignore=("devise",))


def test_the_command_says_what_is_missing(tmp_path, capsys):
    def complaint(*flags):
        assert main(["train", *flags, "--home", str(tmp_path), "--out", str(tmp_path / "model")]) == 2
        return capsys.readouterr().err

    assert "or else say --ledger" in complaint()
    assert "not both" in complaint("history.csv", "--ledger")
    assert "There is no ledger" in complaint("--ledger")
    (tmp_path / "ledger").mkdir()
    assert "holds no payments" in complaint("--ledger")
    Ledger(tmp_path / "ledger").scored.append(scored_rows(IDS, DAYS), {}, int(DAYS[-1] * DAY))
    assert "has no fraud" in complaint("--ledger")
