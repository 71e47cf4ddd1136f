import json
from dataclasses import replace

import pytest

from dubio.errors import InputError
from dubio.models.data.profiles import OF_MERCHANTS
from dubio.models.federated.bank_profile import Conventions
from dubio.models.federated.sharing import Sharing, shared_entities
from dubio.models.federated.spec import found_charter, load_charter, save_charter

INPUTS = Conventions(
    numeric=("region",),
    categorical=("Device_ID", "cardNumber", "pan_hash"),
    derived=tuple(one.name for one in OF_MERCHANTS),
    currency=None,
    label_delay=0,
)


def test_entities_are_named_as_in_messages_or_as_in_the_history():
    found = shared_entities(["TERMINAL", "merchant_id", "device_id+region"], INPUTS, merchant="TERMINAL")
    assert found == (("merchant_id",), ("Device_ID", "region"))


@pytest.mark.parametrize(
    "name",
    [
        "card_id",
        "merchant_id+card_id",
        "cardNumber",
        "pan_hash",
        "Holder",
        "card1",
        "CARD_NBR",
        "acct",
        "merchant_pan",
    ],
)
def test_cards_are_never_shared(name):
    with pytest.raises(InputError, match="cards and accounts are never shared"):
        shared_entities([name], INPUTS, card="holder")


@pytest.mark.parametrize("name", ["merchant_id", "customer_ip", "card_acceptor_id", "region+", ""])
def test_what_payments_lack_cannot_be_shared(name):
    with pytest.raises(InputError, match="is not among the inputs"):
        shared_entities([name], replace(INPUTS, derived=()))


def test_a_charter_shares_nothing_unless_asked_and_then_adds_features_to_a_banks_own(
    charter, description, contract, tmp_path
):
    assert charter.contract_for(contract) == contract
    save_charter(found_charter({"a": description}, members=1, sharing=Sharing((("channel",),), 3)), tmp_path)
    sharing = load_charter(tmp_path)
    extended = sharing.contract_for(contract)
    assert sharing.sharing == Sharing((("channel",),), 3)
    assert "channel_shared_frauds_7d" in extended.derived == sharing.layout.description.conventions.derived
    assert sharing.contract_for(extended) == extended
    assert json.loads((tmp_path / "charter.json").read_text())["format"] == 2
    assert found_charter({"a": sharing.layout.description}, members=2).fingerprint == charter.fingerprint
