"""The paper's 30 members × 1,000 passes: its plain loop, exact inference and the cascade.

Run alone, it makes up its own payments, and needs only what `models/` does. That is how a GPU is measured.
"""

import argparse
import time
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np
import torch
from sklearn.metrics import average_precision_score

from benchmarks.tables import print_tables
from dubio.models.cascade.cascade import Cascade
from dubio.models.cascade.distillation import distil
from dubio.models.data.features import Features, Schema
from dubio.models.ensemble.model import Predictor
from dubio.models.hardware import Hardware
from dubio.models.policy.policy import USUAL_THRESHOLDS, Policy
from dubio.models.training.fit import fit
from dubio.models.training.recipes import PAPER
from tests.models.plain_loop import plain_loop, separate_networks

POLICIES = [Policy(threshold, name) for name, threshold in USUAL_THRESHOLDS.items()]
RECIPE = replace(PAPER, epochs=10)
TRAINING_ROWS, EXACT_ROWS = 100_000, 20_000
TIMED_ROWS = {"cpu": 256, "cuda": 20_000}
"""Of exact inference."""
LOOP_PASSES = 20
"""The plain loop is timed on so many of each member's passes, which all cost the same."""


def timed(work, runs=1):
    """The last result, and the median of the seconds. `work` must wait for its device."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return result, median(times)


def matrix_peak(hardware):
    """Operations a second, in the best of ten large products."""
    size = 8192 if hardware.device.type == "cuda" else 2048
    factor, product = torch.randn(2, size, size).to(hardware.device, hardware.dtype)
    times = (timed(lambda: torch.mm(factor, factor, out=product)[0, 0].item())[1] for _ in range(10))
    return 2 * size**3 / min(times)


def operations(model):
    """Of the matrix products for one row, with the first layer once for each member, and no padding."""
    architecture = model.ensemble.architecture
    inputs = architecture.inputs + architecture.embedding * len(architecture.categories)
    later = sum(ins * outs for widths in architecture.widths for ins, outs in pairwise((*widths, 1)))
    return 2 * (sum(inputs * widths[0] for widths in architecture.widths) + max(model.passes, 1) * later)


def exactly(model, features, hardware, runs=1):
    """Rows a second, and a row of the table on exact inference."""
    predictor, peak = Predictor(model, hardware), matrix_peak(hardware)
    predictor.predict(features[:8])
    seconds = timed(lambda: predictor.predict(features), runs)[1]
    rate, peak = len(features) / seconds, max(peak, matrix_peak(hardware))
    row = {"members × passes": f"{model.members} × {model.passes:,}", "rows/s": rate}
    row |= {"GFLOP/s": rate * operations(model) / 1e9, "matrix peak": peak / 1e9}
    return rate, row | {"share": f"{rate * operations(model) / peak:.0%}"}


def plain_loop_rate(model, features, hardware):
    """Rows a second, in float32, at the best of a few batch sizes."""
    networks = [network.to(hardware.device) for network in separate_networks(model.ensemble)]
    sizes = (4096, 16_384) if hardware.device.type == "cuda" else (128, 512, 1024)
    encoded = model.batcher(hardware).each(features[: sizes[-1]], lambda x, *_: x)
    inputs = torch.cat(encoded)
    plain_loop(networks, inputs, 1)

    def rate(rows):
        seconds = timed(lambda: plain_loop(networks, inputs[:rows], LOOP_PASSES)[0].cpu())[1]
        return rows / (seconds * model.passes / LOOP_PASSES)

    return max(map(rate, sizes))


def answer(cascade, features, amounts, policy):
    """With the exact sample drawn as it is live."""
    sample_hashes = np.random.default_rng(0).random(len(features))
    return cascade.answer(
        features, amounts, policy, doubted=np.zeros(len(features), bool), sample_hashes=sample_hashes
    )


def agreement(differs, passes, is_fraud, scores, exact_scores):
    gap = average_precision_score(is_fraud, scores) - average_precision_score(is_fraud, exact_scores)
    return {
        "same route and action": f"{1 - differs.mean():.3%}",
        "AP, less the exact": f"{gap:+.4f}",
        "to the ensemble": f"{(passes > 0).mean():.1%}",
        "passes a row": float(passes.mean()),
    }


def agreement_at_full_size(model, distilled, features, amounts, is_fraud, hardware):
    features, amounts, is_fraud = features[:EXACT_ROWS], amounts[:EXACT_ROWS], is_fraud[:EXACT_ROWS]
    cascade, exact = Cascade(model, distilled, hardware), Predictor(model, hardware).predict(features)
    rows = []
    for policy in POLICIES:
        found = answer(cascade, features, amounts, policy)
        differs, scores = policy.differs(found.prediction, exact, amounts), found.prediction.probability
        rows.append(
            {"policy": policy.name} | agreement(differs, found.passes, is_fraud, scores, exact.probability)
        )
    return {"full-size agreement": rows}


def speed_at_full_size(model, distilled, features, amounts, _, hardware):
    """The cascade is timed on all rows, and the slower ways on the first."""
    exact_rate, exact_row = exactly(model, features[: TIMED_ROWS[hardware.device.type]], hardware, runs=3)
    loop = plain_loop_rate(model, features, hardware)
    rates = {"the paper's plain loop": loop, "exact": exact_rate}
    first, unaided, cascade = (
        slice(EXACT_ROWS),
        Cascade(model, None, hardware),
        Cascade(model, distilled, hardware),
    )
    seconds = timed(lambda: answer(unaided, features[first], amounts[first], Policy()))[1]
    rates["passes only while in doubt"] = EXACT_ROWS / seconds
    seconds = timed(lambda: answer(cascade, features, amounts, Policy()), runs=3)[1]
    rates["the cascade"] = len(features) / seconds
    speeds = [{"30 × 1,000": name, "rows/s": rate, "ratio": rate / loop} for name, rate in rates.items()]
    return {"full-size exact": [exact_row], "full-size speed": speeds}


def made_up(rows, inputs):
    """Features, amounts and labels. The inputs are noisy views of a few causes, and 3% are frauds."""
    rng = np.random.default_rng(0)
    causes = rng.standard_normal((rows, 24), np.float32)
    numeric = causes @ rng.standard_normal((24, inputs), np.float32)
    numeric += 3 * rng.standard_normal((rows, inputs), np.float32)
    log_odds = causes[:, 0] + causes[:, 1] * causes[:, 2] + 1.5 * causes[:, 3:6].max(1) - 6
    features = Features(Schema(tuple(map(str, range(inputs)))), numeric, np.empty((rows, 0), object))
    return features, rng.lognormal(4, 1, rows), rng.logistic(size=rows) < log_odds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=385, help="the paper has 385")
    parser.add_argument("--rows", type=int, default=2**19, help="that the cascade is timed on")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    hardware = Hardware.choose(options.device, options.precision)
    place = torch.cuda.get_device_name() if hardware.device.type == "cuda" else "CPU"
    print(f"{place}, {hardware.dtype}, {torch.get_num_threads()} threads\n")

    features, amounts, is_fraud = made_up(TRAINING_ROWS + options.rows, options.inputs)
    past, future = slice(TRAINING_ROWS), slice(TRAINING_ROWS, None)
    model = fit(features[past], is_fraud[past], RECIPE, hardware=hardware)[0]
    distilled = distil(model, features[past], amounts[past], hardware=hardware)
    for measure in (speed_at_full_size, agreement_at_full_size):
        print_tables(measure(model, distilled, features[future], amounts[future], is_fraud[future], hardware))


if __name__ == "__main__":
    main()
