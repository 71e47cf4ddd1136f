"""Bundles as a later Dubio might write them."""

from copy import copy
from dataclasses import make_dataclass, replace


def with_unknown_profile(bundle, **fields):
    declared = {"entity": ("channel",), "measure": "count", "window": "1d", "of": ()} | fields
    contract = copy(bundle.contract)
    vars(contract)["statistics"] = (make_dataclass("Later", declared, frozen=True)(**declared),)
    return replace(bundle, contract=contract)
