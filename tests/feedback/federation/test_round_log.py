import pytest

from dubio.errors import InputError, ServiceError
from dubio.feedback.federation.round_log import begin_round_log, open_round_log, read_rounds
from dubio.feedback.federation.rounds import Round


@pytest.fixture
def folder(tmp_path):
    begin_round_log(tmp_path / "rounds", b"start")
    return tmp_path / "rounds"


def average(folder, *numbers):
    with open_round_log(folder) as minutes:
        for number in numbers:
            minutes.enter(Round(number=number, outcome="averaged", ready=[], sampled=[]), b"%d" % number)


def test_a_restart_closes_the_open_round_and_goes_on_from_the_last_result(folder):
    average(folder, 1)
    with open_round_log(folder) as minutes:
        minutes.enter(Round(number=2, ready=["a"], sampled=["a"]))
    (folder / "2.weights").write_bytes(b"written just before the crash")
    with open_round_log(folder) as minutes:
        assert (minutes.latest, minutes.weights) == (1, b"1")
    assert [played.outcome for played in read_rounds(folder)] == ["averaged", "interrupted"]
    assert not (folder / "2.weights").exists()


def test_rollbacks_go_through_the_kept_results_and_then_to_the_start(folder):
    average(folder, *range(1, 8))
    assert sorted(file.stem for file in folder.glob("*.weights")) == list("034567")
    for expected in (b"6", b"5", b"4", b"3", b"start"):
        with open_round_log(folder) as minutes:
            minutes.withdraw()
        with open_round_log(folder) as minutes:
            assert minutes.weights == expected
    assert [played.outcome for played in read_rounds(folder)] == ["withdrawn"] * 7
    with pytest.raises(InputError, match="none to withdraw"):
        minutes.withdraw()


def test_there_is_one_writer_at_a_time(folder):
    with open_round_log(folder), pytest.raises(ServiceError, match="A coordinator is running"):
        average(folder, 1)


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("0.weights", "stort", "0.weights is damaged"),
        ("minutes.json", '{"format": 1, "rou', "minutes.json is damaged"),
        ("minutes.json", '{"format": 2}', "has format 2; this Dubio reads up to 1"),
    ],
)
def test_damage_and_later_formats_are_named(folder, file, content, words):
    (folder / file).write_text(content)
    with pytest.raises(InputError, match=words):
        average(folder)
