"""The public Python API, against the commands."""

import subprocess
import sys
from datetime import date

import pandas as pd
import pytest

import dubio
from dubio.cli.app import main


@pytest.fixture
def frame(history_file):
    return pd.read_parquet(history_file)


def test_importing_is_light_and_every_public_name_is_there():
    check = "import sys, dubio; dubio.Reading(); assert not {'torch', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
    assert [getattr(dubio, name).__name__ for name in dir(dubio)] == dubio.__all__


def test_score_gives_what_predict_writes_under_the_frames_own_index(model, frame, tmp_path):
    frame = frame.sample(frac=1, random_state=0).rename("row {}".format)
    frame.to_parquet(file := tmp_path / "shuffled.parquet", index=False)
    flags = ["--from", "2025-02-08", "--policy", "expected-loss", "--out", str(tmp_path / "out.parquet")]
    assert main(["predict", str(model), str(file), *flags]) == 0

    for history in (str(file), frame):
        found = dubio.load(model).score(
            history, dubio.Reading(since=date(2025, 2, 8)), policy="expected-loss"
        )
        pd.testing.assert_frame_equal(found.reset_index(drop=True), pd.read_parquet(tmp_path / "out.parquet"))
    assert found.transaction_id.equals(frame.transaction_id[frame.timestamp >= "2025-02-08"])


def test_train_gives_the_commands_model_and_saves_it_whole(frame, tmp_path):
    frame[-2000:].to_csv(file := tmp_path / "own.csv", index=False)
    flags = ["--recipe=paper", "--members=1", "--passes=3", "--ignore=channel", f"--out={tmp_path / 'a'}"]
    assert main(["train", str(file), *flags]) == 0

    trained = dubio.train(
        frame[-2000:], dubio.Reading(ignore=("channel",)), recipe="paper", members=1, passes=3
    )
    trained.save(tmp_path / "b")
    assert trained.version == dubio.load(tmp_path / "a").version == dubio.load(tmp_path / "b").version
    assert {"country", "channel"} & set(trained.features) == {"country"}


def test_bad_input_raises_a_sentence_that_names_its_place(model, frame):
    loaded = dubio.load(model)
    with pytest.raises(dubio.InputError, match='The DataFrame, position 1, column "amount": "ten"'):
        loaded.score(frame[:2].assign(amount=["1", "ten"]))
    with pytest.raises(dubio.InputError, match="--decimal"):
        loaded.score(frame[:2].assign(amount=[1, "1,234"]))
    with pytest.raises(dubio.InputError, match='"gpu" is not'):
        dubio.load(model, device="gpu")
    with pytest.raises(dubio.InputError, match='"strict" is not'):
        loaded.score(frame, policy="strict")
    with pytest.raises(dubio.InputError, match='"forest" is not'):
        dubio.train(frame, method="forest")
