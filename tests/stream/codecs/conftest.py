from pathlib import Path

import pytest

from dubio.cli.app import main

CASES = Path(__file__).parents[2] / "cases" / "messages"


@pytest.fixture(scope="session")
def issuer_model(tmp_path_factory):
    """The folder of a small model of the made-up history that the cases' messages belong to."""
    folder = tmp_path_factory.mktemp("issuer") / "model"
    options = "--members", "1", "--passes", "4", "--few-shot", "none", "--out", str(folder)
    assert main(["train", str(CASES / "history.csv"), *options]) == 0
    return folder
