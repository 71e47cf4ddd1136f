"""What encryption adds to a federated round: bytes, processor seconds and rounding."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.tables import print_table
from dubio.feedback.federation.flare.encryption import AddingKey, SecretKey, make_keys
from dubio.feedback.federation.messages import Answer
from dubio.feedback.federation.packing import Plain

WEIGHTS, BANKS = 2_000_000, 3


def one_round(packing, adding, updates):
    start, began = packing.pack(updates[0]), time.process_time()
    answers = {str(bank): Answer(labels=1, weights=packing.pack(one)) for bank, one in enumerate(updates)}
    packed = time.process_time()
    result = adding.collect_updates(answers, start).average()
    added = time.process_time()
    exact = np.mean([one["layer"] for one in updates], axis=0, dtype=np.float64)
    return {
        "an update, MB": round(len(start) / 1e6),
        "s to pack it": (packed - began) / BANKS,
        "a result, MB": round(len(result) / 1e6),
        "s a bank to check and add": (added - packed) / BANKS,
        "largest error of the average": f"{np.abs(packing.unpack(result)['layer'] - exact).max():.0e}",
    }


def main():
    rng = np.random.default_rng(0)
    updates = [{"layer": rng.normal(0, 0.05, WEIGHTS).astype(np.float32)} for _ in range(BANKS)]
    with TemporaryDirectory() as folder:
        secret, public = Path(folder, "secret"), Path(folder, "public")
        for file, key in zip((secret, public), make_keys(), strict=True):
            file.write_bytes(key)
        ways = {"plain": (Plain(), Plain()), "encrypted": (SecretKey(secret, updates[0]), AddingKey(public))}
    print_table([{"": name} | one_round(*way, updates) for name, way in ways.items()])


if __name__ == "__main__":
    main()
