"""Exact EMCD, 30 members × 1,000 passes, against the paper's plain loop. Needs no data and no servers.

The weights are random, which costs what trained ones do. Both sides get the same rows as one batch.
"""

import argparse
import time

import numpy as np
import torch

from benchmarks.tables import print_table
from dubio.models.encoding import StandardEncoder
from dubio.models.features import Features, Schema
from dubio.models.hardware import Hardware
from dubio.models.model import Model, Predictor
from dubio.models.network import Architecture, Ensemble
from dubio.models.recipes import PAPER
from dubio.models.vocabulary import Vocabulary
from tests.models.plain_loop import plain_loop, separate_networks


def paper_model(inputs):
    widths = PAPER.draw_widths(np.random.default_rng(0))
    architecture = Architecture(
        inputs=inputs, categories=(), embedding=0, widths=widths, dropout=PAPER.dropout
    )
    encoder = StandardEncoder(torch.zeros(inputs), torch.zeros(inputs), torch.ones(inputs))
    ensemble = Ensemble(architecture)
    return Model(vocabulary=Vocabulary([]), encoder=encoder, ensemble=ensemble, passes=PAPER.passes, seed=0)


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def compare(inputs, rows, hardware):
    model, numeric = paper_model(inputs), torch.randn(rows, inputs)
    features = Features(Schema(tuple(map(str, range(inputs)))), numeric.numpy(), np.empty((rows, 0), object))
    predictor = Predictor(model, hardware)
    networks = [network.to(hardware.device) for network in separate_networks(model.ensemble)]
    numeric = numeric.to(hardware.device)

    predictor.predict(features[:1]), plain_loop(networks, numeric, 1)  # warm both up
    ours, our_time = timed(lambda: predictor.predict(features).probability)
    theirs, their_time = timed(lambda: plain_loop(networks, numeric, model.passes)[0].cpu().numpy())
    return {
        "inputs": inputs,
        "rows": rows,
        "plain loop, rows/s": rows / their_time,
        "Dubio, rows/s": rows / our_time,
        "ratio": their_time / our_time,
        "largest gap": f"{np.abs(ours - theirs).max():.0e}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=385, help="the paper has 385")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 64, 512])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="fp32")
    options = parser.parse_args()
    torch.manual_seed(0)
    hardware = Hardware.choose(options.device, options.precision)
    print(f"{hardware.device}, {hardware.dtype}, {torch.get_num_threads()} threads\n")
    print_table([compare(options.inputs, rows, hardware) for rows in options.rows])


if __name__ == "__main__":
    main()
