import numpy as np
import pytest

from dubio import compiled
from dubio.compiled import Out, Vector


def running_sums(numbers: Vector[np.int64], sums: Out[Vector[np.int64]]) -> int:
    total = 0
    for place, number in enumerate(numbers):
        total += number
        sums[place] = total
    return total


@pytest.fixture
def loop(monkeypatch):
    monkeypatch.setattr(compiled, "_loops", [])
    return compiled.compiled(running_sums)


def assert_sums(loop):
    read_only = np.frombuffer(np.arange(4).tobytes(), np.int64)
    for numbers in (np.arange(4), np.arange(4).repeat(2)[::2], read_only):
        sums = np.empty(4, np.int64)
        assert loop(numbers, sums) == 6
        assert sums.tolist() == [0, 1, 3, 6]


def test_no_batch_sets_off_a_compilation(loop):
    pytest.importorskip("numba")
    compiled.compile_all()
    assert_sums(loop)
    with pytest.raises(TypeError):
        loop(np.ones(4), np.empty(4, np.int64))
    assert len(loop.machine_code.signatures) == 1


def test_a_loop_is_compiled_where_no_folder_can_be_written(loop, monkeypatch):
    caching = pytest.importorskip("numba.core.caching")

    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert_sums(loop)
    assert loop.machine_code.stats.cache_path is None


def test_a_loop_runs_without_numba(loop, monkeypatch):
    monkeypatch.setattr(compiled, "HAS_COMPILER", False)
    assert_sums(loop)
    assert loop.machine_code is running_sums
