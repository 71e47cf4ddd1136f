"""Files of a list's values, as people and spreadsheets save them."""

import pytest

from dubio.errors import InputError
from dubio.stream.redaction.tokens import Tokens
from dubio.stream.rules.definitions import ListDefinition
from dubio.stream.rules.value_file import read_values

SHOPS = ListDefinition(name="shops", field="merchant_id")


@pytest.fixture
def read(tmp_path):
    def stored(text):
        (file := tmp_path / "values.csv").write_bytes(text.encode())
        return [SHOPS.stored(value, Tokens()) for value in read_values(file, SHOPS.of)]

    return stored


@pytest.mark.parametrize(
    "text",
    [
        '# Closed, all of them\n007\n\n"Acme, Inc."',
        '\ufeff"007",,\r\n"Acme, Inc.",,\r\n,,\r\n',
        'Merchant ID\r="007"\r "Acme, Inc." \r',
        "Shops to block\n\nCase;merchantId\n17;007\n18;Acme, Inc.\nThe end\n",
        '"value","why"\n"007","two\nlines"\n"Acme, Inc.",""\n',
        "value\tmerchant_id\n12.50\t007\n3\tAcme, Inc.\n",
    ],
    ids=["lines", "empty columns", "header", "title", "export", "the field goes first"],
)
def test_the_values_are_the_same_however_they_were_saved(read, text):
    assert read(text) == ["007", "Acme, Inc."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m-1\n4111111111111111,12/29,Ana Lima\n", "line 2 has 3 cells.*name the column merchant_id"),
        ("shop;why\nm-1;closed\n", "line 1 has 2 cells"),
        ('m-1\n"m-2\nm-3\n', "line 2: a quote"),
        ("4.11111E+15\n", "rounded"),
        ("4111111111111110\n5555555555554440\n4012888888881880\n", "only 15 digits"),
    ],
)
def test_what_would_list_the_wrong_values_is_refused_without_them(read, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(text)
    assert "1111" not in str(refusal.value)
