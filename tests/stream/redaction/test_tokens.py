"""What is taken for a card number or a security code, and what is left of a record."""

import json
from hashlib import sha256
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubio.errors import InputError
from dubio.infra.settings import InputSettings
from dubio.models.data.features import Schema
from dubio.offline.reading import read_history
from dubio.stream.codecs.json import Decoder
from dubio.stream.redaction.records import Redaction
from dubio.stream.redaction.tokens import TOKEN, Tokens
from tests.stream.batches import VISA, VISA_TOKEN, record

PAYMENT = {"transaction_id": "t", "timestamp": 1772366400256, "amount": 1}
BRANDS = "4222222222222 5555555555554444 2223003122003222 378282246310005 30569309025904 6011111111111117 3530111333300000 6205500000000000004 6759649826438453 501800000009"  # noqa: E501


def redacted(value, **options):
    return Redaction(Tokens(), **options).value(
        value if isinstance(value, bytes) else json.dumps(value).encode()
    )


@pytest.mark.parametrize(
    "spelling",
    [
        VISA,
        "4111 1111 1111 1111",
        "4111-1111-1111-1111",
        f" {VISA} ",
        f"000{VISA}",
        "card-9bbef19476623ca56c17da75",
    ],
)
def test_every_spelling_of_a_card_and_its_earlier_hash_have_one_token(spelling):
    assert Tokens().card(spelling) == Tokens().card(VISA_TOKEN) == VISA_TOKEN


def test_each_brand_gets_a_token_of_its_own():
    tokens = set(map(Tokens().card, BRANDS.split()))
    assert len(tokens) == 10
    assert all(map(TOKEN.fullmatch, tokens))


def test_hashes_uuids_times_and_fractions_are_no_card_numbers():
    rng, count = np.random.default_rng(0), 5000
    texts = [sha256(b"%d" % number).hexdigest() for number in range(count)]
    texts += [str(UUID(bytes=rng.bytes(16))) for _ in range(count)] + list(map(str, rng.random(count)))
    for start in (1772366400000, 1772366400000000, 20260301120000, 20260301120000000):
        texts += [str(start + step) for step in range(10)]
    assert list(map(Tokens().card, texts)) == texts


def test_a_file_and_a_message_agree_on_every_token(tmp_path):
    fields = {"card_id": int(VISA), "merchant_id": VISA, "currency": VISA}
    messages = [PAYMENT | fields | {"transaction_id": VISA, "features": {"note": f"on {VISA}"}}]
    (file := tmp_path / "history.jsonl").write_text(json.dumps(messages[0]))
    decoded = Decoder(Schema((), ("note",))).decode([record(file.read_bytes(), VISA.encode())])
    assert decoded.keys.tolist() == [VISA_TOKEN.encode()]
    for rows in (decoded.transactions, read_history([file]).transactions):
        assert [rows.cards.item(), rows.merchants.item(), rows.currencies.item()] == [VISA_TOKEN] * 3
        assert (rows.ids.item(), rows.features.categorical.item()) == (VISA, f"on {VISA_TOKEN}")


def test_a_bank_whose_tokens_look_like_card_numbers_keeps_them():
    decoder = Decoder(Schema(), Tokens(InputSettings(card_ids_are_tokens=True)))
    value = json.dumps(PAYMENT | {"card_id": VISA, "note": VISA}).encode()
    arrivals = decoder.decode([record(value, VISA.encode())])
    assert (arrivals.transactions.cards.item(), arrivals.decision_keys().item()) == (VISA, VISA.encode())
    assert json.loads(arrivals.redaction.value(value)) == PAYMENT | {"card_id": VISA, "note": VISA_TOKEN}


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ({"a": [int(VISA), float(VISA), {VISA: 1}]}, {"a": [VISA_TOKEN, VISA_TOKEN, {VISA_TOKEN: 1}]}),
        ({"note": f'paid\n"{VISA}", CVV: 737'}, {"note": f'paid\n"{VISA_TOKEN}", CVV: ***'}),
        (b'{"a": "\\u0034111111111111111", "b": 4.111111111111111E+15}', {"a": VISA_TOKEN, "b": VISA_TOKEN}),
        (
            {"cvv": 37, "Card CVC2": "037", "pinBlock": "0412AC89ABCDEF67"},
            dict.fromkeys(["cvv", "Card CVC2", "pinBlock"]),
        ),
        (
            {"cvv": {"value": "737", "result": "M"}, "ccv": [737]},
            {"cvv": {"value": None, "result": "M"}, "ccv": [None]},
        ),
        (
            {"verification_value": "737", "magStripe": "2512101000001230"},
            dict.fromkeys(["verification_value", "magStripe"]),
        ),
        ({"raw": f";{VISA}=25121010000012300000?"}, {"raw": f";{VISA_TOKEN}=***?"}),
        (b'{"a": 4111111111111111e000}', {"a": VISA_TOKEN}),
        ({"track2": f"{VISA}=25121010000012300000"}, {"track2": None}),
        (
            {"payload": json.dumps({"pan": VISA, "cvv": 737})},
            {"payload": json.dumps({"pan": VISA_TOKEN, "cvv": None})},
        ),
        (
            {
                "transaction_id": int(VISA),
                "cvv_result": "M",
                "has_cvv": 1,
                "pin_code": 560001,
                "v": 0.4111111111111111,
            },
            None,
        ),
    ],
)
def test_json_stays_json_without_card_numbers_and_codes(sent, kept):
    assert json.loads(redacted(sent)) == (kept or sent)


@pytest.mark.parametrize(
    "value",
    [
        b'{"card_id": "4111111111111111',
        b"\xff\x00t-1,12:30:05,4111 1111 1111 1111,cvv=737",
        b'{"transaction_id": "t-1, card_id: 4111111111111111, cvv: 737}',
        b'{"note": "a"b", "card_id": "4111111111111111", "cvv": "737"}',
        b"%B4111111111111111^DOE/J^2512",
        b"{'card': 4111111111111111, 'cvv': '737'}",
        b'<p n="4111111111111111"><cvv>737</cvv>',
        json.dumps({"card_id": VISA}).encode("utf-16"),
    ],
)
def test_what_is_not_json_loses_them_too(value):
    left = redacted(value).replace(b"\0", b"")
    assert (VISA_TOKEN.encode() in left, b"1111" in left, b"737" in left) == (True, False, False)


def test_a_key_that_is_a_card_number_as_a_long_gets_its_token():
    assert Redaction(Tokens()).key(int(VISA).to_bytes(8), "t-1") == VISA_TOKEN.encode()


def test_a_text_key_of_eight_characters_is_not_read_as_a_long():
    keys, redaction = [f"c-{number:06}".encode() for number in range(200)], Redaction(Tokens())
    assert [redaction.key(key, "t-1") for key in keys] == keys


def test_a_number_that_the_model_reads_stays_a_number_of_the_same_float32():
    kept = json.loads(redacted({"features": {"size": int(VISA)}}, numeric=["size"]))["features"]["size"]
    assert np.float32(kept) == np.float32(VISA)
    assert kept != int(VISA)


@given(st.binary() | st.text('"{}[]:, \\01cvx').map(str.encode))
def test_a_record_with_nothing_to_hide_is_passed_on_byte_for_byte(value):
    assert redacted(b"cvv=M\\" + value) == b"cvv=M\\" + value


def test_the_key_is_made_once_on_first_use_and_only_its_owner_can_read_it(tmp_path, monkeypatch):
    monkeypatch.delenv("DUBIO_CARD_KEY")
    here, there = InputSettings(home=tmp_path / "here"), InputSettings(home=tmp_path / "there")
    assert Tokens(here).card("c-1234567890") == "c-1234567890"
    assert not here.home.exists()
    assert Tokens(here).card(VISA) == Tokens(here).card(VISA) != Tokens(there).card(VISA)
    (key,) = here.home.iterdir()
    assert key.stat().st_mode & 0o777 == 0o600
    assert Tokens(InputSettings(card_key_file=key)).card(VISA) == Tokens(here).card(VISA)
    key.write_text("short")
    with pytest.raises(InputError, match="fewer than 32"):
        Tokens(here).card(VISA)


@pytest.mark.parametrize("filling", [b'\\"', b"1", b"1111 ", b"[", b"\\"])
def test_a_large_record_with_an_open_quote_is_redacted(filling):
    value = f'{VISA},"'.encode() + filling * (2**18 // len(filling))
    assert redacted(value).startswith(f'"{VISA_TOKEN}","'.encode())


def test_an_id_stays_within_its_limit_though_a_token_is_longer_than_a_number():
    name = f"{VISA} ".ljust(256, "x")
    assert json.loads(redacted({"card_id": name, "merchant_id": name})) == dict.fromkeys(
        ["card_id", "merchant_id"], f"{VISA_TOKEN} ".ljust(256, "x")
    )
