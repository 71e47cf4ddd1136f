from pathlib import Path

import pytest

from dubio.cli.app import main

CASES = Path(__file__).parents[2] / "cases" / "messages"


@pytest.fixture(scope="session")
def issuer_model(run_folder, made_once):
    """The folder of a small model of the made-up history that the cases' messages belong to."""
    folder = run_folder / "issuer-model"
    options = "--recipe", "quick", "--members", "1", "--few-shot", "none", "--out", str(folder)
    assert made_once("issuer-model", lambda: main(["train", str(CASES / "history.csv"), *options])) == 0
    return folder
