"""Columns that are no features, for they say who the cardholder is or hold a security code."""

import json

import pytest

from dubio.cli.app import main

PERSONAL = {
    "Gender": "F",
    "customerName": "Ada Example",
    "surname": "Example",
    "billing_address_line1": "1 High Street",
    "date_of_birth": "19800101",
    "birth_year": "1980",
    "Phone Number": "+44 20 7946 0000",
    "contact": "ada@example.invalid",
}
SECRET = {"card_cvv": "037", "CVC2": "737", "SecurityCode": "1234", "ccv": "37", "amex_cid": "1234"}
HARMLESS = {
    "same_address": "1",
    "days_since_email": "12.5",
    "email_domain": "example.invalid",
    "is_mobile": "true",
    "product_name": "Gift card",
    "cvv": "M",
    "cvv_result": "2",
    "addr1": "315",
}


@pytest.fixture
def inspect(write, capsys):
    columns = {"time": "1", "amount": "2"} | PERSONAL | SECRET | HARMLESS
    file = write(f"{','.join(columns)}\n{','.join(columns.values())}\n")

    def features(*flags):
        assert main(["inspect", str(file), "--json", *flags]) == 0
        return {feature["name"] for feature in json.loads(capsys.readouterr().out)["features"]}

    return features


def test_personal_columns_are_features_only_if_asked_for_and_security_codes_never(inspect):
    assert inspect() == set(HARMLESS)
    asked = inspect("--include", "gender,birth_year,card_cvv", "--categorical", "contact,CVC2")
    assert asked == {*HARMLESS, "Gender", "birth_year", "contact"}
