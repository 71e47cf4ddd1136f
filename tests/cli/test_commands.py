"""The commands that work on files, as a user types them."""

import json

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from dubio.cli.app import main
from dubio.models.policy.quota import Quota
from dubio.stream.codecs.messages import Decision

FEBRUARY = ("--from", "2025-02-08")


@pytest.fixture
def dubio(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        return json.loads(printed.out) if status == 0 else (status, printed.err)

    return run


@pytest.fixture
def frame(history_file):
    return pd.read_parquet(history_file)


def test_predict_writes_the_decisions_fields_in_the_files_order(dubio, model, history_file, frame, tmp_path):
    shuffled = frame.drop_duplicates("timestamp").sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "shuffled.csv", index=False)
    shuffled.sort_index().to_parquet(tmp_path / "sorted.parquet")
    result = dubio(
        "predict", model, tmp_path / "shuffled.csv", *FEBRUARY, "--out", tmp_path / "a.csv", "--exact"
    )
    dubio("predict", model, tmp_path / "sorted.parquet", *FEBRUARY, "--out", tmp_path / "b.parquet")

    found, expected = pd.read_csv(tmp_path / "a.csv"), pd.read_parquet(tmp_path / "b.parquet")
    of_reviews = "transaction", "resembles", "resembled_type", "converted_amount", "converted_currency"
    assert (*found.columns, *of_reviews) == Decision.__struct_fields__
    assert (
        found.transaction_id.tolist() == shuffled[shuffled.timestamp >= "2025-02-08"].transaction_id.tolist()
    )
    assert (found.sort_values("transaction_id").route.to_numpy() != expected.route.to_numpy()).sum() == 0
    assert (result["rows"], result["review"]) == (len(found), (found.route == "review").sum())


def test_predict_needs_no_labels_and_keeps_an_id_from_becoming_a_formula(dubio, model, frame, tmp_path):
    rows = frame[:2].drop(columns=["is_fraud", "fraud_type"]).assign(transaction_id=["=1+1", "plain"])
    rows.to_parquet(tmp_path / "new.parquet")
    dubio("predict", model, tmp_path / "new.parquet", "--out", tmp_path / "decisions.csv")
    assert pd.read_csv(tmp_path / "decisions.csv").transaction_id.tolist() == ["'=1+1", "plain"]


def test_evaluate_measures_what_predict_decides(dubio, model, history_file, frame, tmp_path):
    dubio("predict", model, history_file, *FEBRUARY, "--out", tmp_path / "decisions.parquet")
    decisions = pd.read_parquet(tmp_path / "decisions.parquet").merge(frame, on="transaction_id")
    result = dubio("evaluate", model, history_file, *FEBRUARY, "--out", tmp_path)

    expected = average_precision_score(decisions.is_fraud, decisions.fraud_probability)
    assert result["average_precision"] == pytest.approx(expected)
    assert expected > 20 * decisions.is_fraud.mean()
    assert result["review_rate"] == pytest.approx((decisions.route == "review").mean())
    assert list(result["methods"]) == ["single network", "MCD", "ensemble", "EMCD", "combined"]
    assert result["model_version"] in (tmp_path / "report.html").read_text()


def test_evaluating_on_training_rows_is_warned_of(dubio, model, history_file, caplog):
    assert dubio("evaluate", model, history_file, "--from", "2025-01-31", "--until", "2025-02-01")["rows"]
    assert "flatter" in caplog.text


@pytest.mark.parametrize(
    ("flags", "passes"),
    [(["--method", "mcd", "--passes", 5], 5), (["--method", "ensemble", "--members", 2], 2)],
)
def test_each_method_trains_on_named_columns_and_predicts_without_naming_them(
    dubio, frame, tmp_path, flags, passes
):
    names = {"timestamp": "when", "amount": "sum", "is_fraud": "bad", "channel": "note"}
    frame[-2000:][list(names)].rename(columns=names).to_csv(file := tmp_path / "own.csv", index=False)
    roles = ["--time", "when", "--amount", "sum", "--label", "bad", "--ignore", "note"]
    result = dubio("train", file, "--out", tmp_path / "model", "--recipe", "paper", *roles, *flags)
    assert result["method"] == flags[1]
    for exact, expected in ((["--exact"], {passes}), ([], {0, passes})):
        dubio("predict", tmp_path / "model", file, "--out", tmp_path / "decisions.csv", *exact)
        assert set(pd.read_csv(tmp_path / "decisions.csv").passes) == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict {tmp} {history} --out {tmp}/x.csv", "is not a model"),
        ("predict {model} {tmp}/absent.csv --out {tmp}/x.csv", "absent.csv"),
        ("predict {model} {history} --out {tmp}/x.xlsx", ".csv or .parquet"),
        ("predict {model} {history} --out {history}", "would overwrite"),
        ("predict {model} {history} --out {tmp}/x.csv --from 2030-01-01", "No row lies between"),
        ("predict {model} {history} --out {tmp}/x.csv --policy entropy --threshold 2", "from 0 to 1"),
        ("train {history} --out {history}", "File exists"),
        ("train {history} --out {tmp} --currency euro", "three letters"),
        ("train {history} --out {tmp} --label-delay 999d", "days at most"),
        ("train {history} --out {tmp} --until 2025-01-01T01:00", "at least 20 frauds"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(dubio, model, history_file, tmp_path, command, message):
    status, printed = dubio(
        *(word.format(model=model, history=history_file, tmp=tmp_path) for word in command.split())
    )
    assert status == 2
    assert message in printed


def test_inspect_tells_what_was_understood_and_warns_of_a_leak(dubio, frame, tmp_path, caplog, capsys):
    own = frame.rename(columns={"fraud_type": "[red]reason"}).assign(opened="2030-01-31", note="a")
    own.assign(is_fraud=own.is_fraud.where(own.index >= 10)).to_csv(file := tmp_path / "a.csv", index=False)
    found, frauds = dubio("inspect", file, "--ignore", "note"), frame.is_fraud[10:].sum()

    assert (found["rows"], found["labelled"], found["frauds"]) == (len(frame), len(frame) - 10, frauds)
    assert found["fraud_rate"] == pytest.approx(frame.is_fraud[10:].mean())
    assert pd.Timestamp(found["last_time"]) == frame.timestamp.max()
    assert (found["cards"], found["roles"]["card"]) == (frame.card_id.nunique(), "card_id")
    assert {"name": "channel", "type": "categorical", "missing": 0, "distinct": 2} in found["features"]
    assert found["left_out"] == {
        "note": "it is named in --ignore",
        "opened": "100% of its dates follow their payment, and so are not known when it is decided",
    }
    assert found["leaks"] == [{"column": "[red]reason", "frauds": frauds, "genuine": 0}]
    assert '"[red]reason" gives the label away' in caplog.text

    assert main(["inspect", str(file)]) == 0
    assert "[red]reason" in capsys.readouterr().out


def test_train_warns_of_a_leak_and_of_what_it_leaves_out(dubio, frame, tmp_path, caplog):
    frame[-2000:].assign(refunded=frame.is_fraud, opened="2030-01-31").to_csv(
        file := tmp_path / "a.csv", index=False
    )
    dubio("train", file, "--out", tmp_path / "model", "--recipe=paper", "--method=mcd", "--passes=2")
    assert '"refunded" gives the label away' in caplog.text
    assert 'Left out "opened"' in caplog.text


@pytest.mark.parametrize(
    ("counts", "cause", "way_on"),
    [
        ((0, 100, 0), "and has 0 and 100", "--label"),
        ((3, 900, 0), "and has 3 and 900", "more history"),
        ((100, 0, 0), "100% of the labelled rows", "--genuine-words"),
        ((890, 110, 0), "89% of the labelled rows", "--genuine-words"),
        ((200, 25, 5000), "5,000 labels are empty", "write 0"),
    ],
)
def test_labels_that_would_give_a_harmful_model_are_refused(dubio, frame, tmp_path, counts, cause, way_on):
    labels = [label for label, count in zip((1, 0, None), counts, strict=True) for _ in range(count)]
    labels = pd.Series(labels).sample(frac=1, random_state=0, ignore_index=True)
    frame[: len(labels)].assign(is_fraud=labels).to_parquet(file := tmp_path / "a.parquet")
    status, printed = dubio("train", file, "--out", tmp_path / "model")
    assert (status, cause in printed, way_on in printed) == (2, True, True)
    assert not any((tmp_path / "model").iterdir())


def test_file_of_another_model_gets_a_sentence_and_is_never_certain(dubio, model, frame, tmp_path, caplog):
    frame[["timestamp", "amount", "card_id", "merchant_id"]][:50].to_parquet(file := tmp_path / "a.parquet")
    assert dubio("predict", model, file, "--out", tmp_path / "out.csv")["review"] > 0
    assert set(pd.read_csv(tmp_path / "out.csv").reason) == {"incomplete", "degraded"}
    assert "Is it the right file for this model?" in caplog.text

    frame[["timestamp", "amount"]].to_parquet(file)
    status, printed = dubio("predict", model, file, "--out", tmp_path / "out.csv")
    assert status == 2
    assert 'has no column "card_id"' in printed


def test_a_mistyped_prefix_is_named_before_anything_is_sent(dubio, history_file, servers):
    status, printed = dubio("produce", history_file, "--bootstrap", servers.bootstrap, "--prefix", "typo.")
    assert status == 1
    assert "lacks the topics typo.transactions" in printed


def test_schema_describes_each_message(dubio):
    schemas = dubio("schema")
    assert schemas["transaction"]["required"] == ["transaction_id", "timestamp", "amount"]
    assert set(schemas["decision"]["properties"]["route"]["enum"]) == {
        "approved",
        "declined",
        "review",
        "challenge",
    }
    assert dubio("schema", "label") == schemas["label"]


@pytest.mark.server  # its built-in broker
def test_the_demo_decides_every_transaction_without_servers(dubio, frame, tmp_path):
    frame[-5000:].to_parquet(tmp_path / "own.parquet")
    result = dubio("demo", "--quick", "--data", tmp_path / "own.parquet")
    assert result["decided"] == result["approved"] + result["declined"] + result["review"] == 2500
    assert result["frauds"] == frame[-2500:].is_fraud.sum()
    assert 0 < result["labels"] < 2500


def test_by_default_one_payment_in_a_hundred_is_reviewed_and_declines_can_be_capped(
    dubio, model, history_file, tmp_path
):
    def decided(*flags):
        dubio("predict", model, history_file, *FEBRUARY, *flags, "--out", tmp_path / "out.parquet")
        return pd.read_parquet(tmp_path / "out.parquet")

    usual, capped = decided(), decided("--max-declines", "0.3%")
    assert usual.policy_version.str.startswith("expected-loss>").all()
    assert 0.005 < (usual.route == "review").mean() < 0.0125
    allowed = 0.003 * len(capped) + Quota.least_capacity
    assert 0 < (capped.action == "decline").sum() <= allowed < (usual.action == "decline").sum()
    assert set(capped.reason[capped.action != usual.action]) <= {"capped", "unfamiliar"}
