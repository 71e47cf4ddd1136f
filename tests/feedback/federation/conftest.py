from dataclasses import replace

import pytest

from dubio.models.storage import save_bundle
from dubio.models.training.recipes import QUICK
from dubio.offline.federation.split import Split, part_of
from dubio.offline.federation.sums import shared_tables
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from dubio.offline.training import contract_of, train
from tests.feedback.federation.merchants import DELAY, SHARING, payments


@pytest.fixture(scope="session")
def sharing_model(run_folder, made_once):
    """The folder of a model of one bank in eight, which has learned to read their sums."""

    def make():
        history = read_history([payments(40, 3000, seed=9, merchants=1200, breaches=300)])
        split = Split.of(history, "card_id", 8)
        period = Period(history, 0, shared=shared_tables(history, split, SHARING, DELAY, least_banks=2))
        contract = contract_of(history, label_delay=DELAY).extended(SHARING.statistics())
        own = part_of(period, split.owners(history) == split.names[0])
        save_bundle(train(own, contract, replace(QUICK, epochs=12, few_shot=None))[0], run_folder / "sharing")
        return run_folder / "sharing"

    return made_once("sharing", make)
