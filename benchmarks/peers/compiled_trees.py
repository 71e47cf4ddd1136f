"""The LightGBM of `boosted`, compiled to C by Treelite, behind Dubio's own decoding and profiles."""

import msgspec
import numpy as np

from benchmarks.peers.boosted import booster_for, trees_for
from dubio.stream.codecs.json import Decoder
from dubio.stream.currencies import convert
from dubio.stream.profiles.derivation import derive, model_inputs


class CompiledTrees:
    """It only scores and compares with a threshold: no checks of the feed, uncertainty, budget or reasons."""

    def __init__(self, name, contract, options):
        import tl2cgen  # only now, for it has wheels for few machines
        import treelite

        if not (library := options.models / f"{name}.so").exists():
            trees = treelite.frontend.load_lightgbm_model(str(trees_for(name, contract, options)))
            # IEEE-CIS's categories make over 100 MB of C, which takes four times as long at -O3.
            tl2cgen.export_lib(trees, "gcc", library, params={"parallel_comp": 64}, options=["-O1"])
        self._matrix, self._predictor = tl2cgen.DMatrix, tl2cgen.Predictor(library, nthread=1)
        self._contract, self._decoder = contract, Decoder.of(contract)
        known = booster_for(name, contract, options).pandas_categorical
        self._codes = [{category: code for code, category in enumerate(one)} for one in known]

    def __call__(self, records, state):
        """The decisions' JSON, and what the batch adds to the profiles."""
        arrivals = self._decoder.decode(records)
        batch = convert(arrivals.transactions, self._contract)
        derived = derive(batch, arrivals.sent_at, state, self._contract)
        inputs = model_inputs(batch, derived.features, self._contract)
        codes = [
            [known.get(category, np.nan) for known, category in zip(self._codes, row, strict=True)]
            for row in inputs.categorical.tolist()
        ]
        matrix = self._matrix(np.concatenate([inputs.numeric, codes], 1))
        scores = zip(batch.ids.tolist(), self._predictor.predict(matrix).ravel().tolist(), strict=True)
        decisions = [
            {
                "transaction_id": name,
                "fraud_probability": fraud,
                "action": "decline" if fraud > 0.5 else "approve",
            }
            for name, fraud in scores
        ]
        return list(map(msgspec.json.encode, decisions)), derived.updates
