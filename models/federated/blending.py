"""Blending a bank's own ensemble with the federation's, as one ensemble with members of both.

The blend has as many members as the federation's, so each side's weight is its share of them.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..data.categories import FIRST_KNOWN, UNKNOWN, Vocabulary
from ..data.encoding import PiecewiseEncoder
from ..data.examples import Examples
from ..ensemble.calibration import Calibration, log_loss
from ..ensemble.model import Model
from ..ensemble.network import Ensemble
from ..hardware import Hardware
from ..training.fit import raw_logits
from .transfer import refined, translation


def choose_blend(own: Model, shared: Model, held_out: Examples, hardware: Hardware) -> int | None:
    """How many of the bank's own members give the lowest log loss. None if its own ensemble alone does."""
    if not can_blend(own, shared):
        return 0
    is_fraud, weights = torch.tensor(held_out.is_fraud), torch.tensor(held_out.weights).float()

    def loss(logits: Tensor) -> float:
        passes = logits.flatten(0, 1)
        found = log_loss(Calibration.fit(passes, is_fraud, weights)(passes), is_fraud, weights)
        return found.nan_to_num(torch.inf).item()

    # As they will be in the blend, and so with equally many passes: (members, passes, rows).
    encoder, features = _encoder(own, shared), held_out.features
    wide = replace(_joined([(own, range(own.members))], encoder, own.vocabulary), passes=shared.passes)
    of_own, of_shared = (
        torch.unflatten(raw_logits(one, features, hardware), 0, (one.members, -1)) for one in (wide, shared)
    )
    counts = range(min(own.members + 1, shared.members))
    losses: dict[int | None, float] = {n: loss(torch.cat([of_own[:n], of_shared[n:]])) for n in counts}
    losses[None] = loss(of_own)
    return min(losses, key=losses.__getitem__)


def blended(own: Model, shared: Model, own_members: int) -> Model:
    """The shared model, with the bank's first members in place of its own first. It is not calibrated."""
    if not own_members:
        return shared
    assert shared.vocabulary.categories is not None, "a bank fits its vocabulary anew for each round"
    parts = [(own, range(own_members)), (shared, range(own_members, shared.members))]
    return _joined(parts, _encoder(own, shared), own.vocabulary.including(shared.vocabulary.categories))


def can_blend(own: Model, shared: Model) -> bool:
    """A model of the paper's recipe has other layers, and reads its inputs in another way."""
    mine, theirs = own.ensemble.architecture, shared.ensemble.architecture
    alike = (mine.embedding, len(mine.widths[0])) == (theirs.embedding, len(theirs.widths[0]))
    return alike and isinstance(own.encoder, PiecewiseEncoder)


def _encoder(own: Model, shared: Model) -> PiecewiseEncoder:
    assert isinstance(own.encoder, PiecewiseEncoder)
    assert isinstance(shared.encoder, PiecewiseEncoder)
    return refined(own.encoder, shared.encoder)


@torch.no_grad()
def _joined(parts: list[tuple[Model, range]], encoder: PiecewiseEncoder, vocabulary: Vocabulary) -> Model:
    """Some members of each model, reading this encoder and vocabulary. The last model gives the rest."""
    last = parts[-1][0]
    widths = tuple(model.ensemble.architecture.widths[m] for model, members in parts for m in members)
    architecture = replace(
        last.ensemble.architecture, inputs=encoder.channels, categories=vocabulary.sizes, widths=widths
    )
    with torch.random.fork_rng(devices=[]):  # its random weights are all overwritten
        ensemble, place = Ensemble(architecture).eval(), 0
    for model, members in parts:
        assert isinstance(model.encoder, PiecewiseEncoder)
        (matrix, offset), old = translation(model.encoder, encoder), model.ensemble
        on_inputs, on_embeddings = old.split_first_weights()
        weights = torch.cat([matrix @ on_inputs, on_embeddings], 1), *list(old.weights)[1:]
        biases = old.biases[0] + offset[None] @ on_inputs, *list(old.biases)[1:]
        embeddings = old.embeddings[_rows_of(model, vocabulary)]
        for member in members:
            ensemble.embeddings[:, place] = embeddings[:, member]
            for new, trained in zip([*ensemble.weights, *ensemble.biases], [*weights, *biases], strict=True):
                rows, columns = map(min, new.shape[1:], trained.shape[1:])  # the rest is padding
                new[place].zero_()[:rows, :columns] = trained[member, :rows, :columns]
            place += 1
    return replace(last, vocabulary=vocabulary, encoder=encoder, ensemble=ensemble, calibration=Calibration())


def _rows_of(model: Model, vocabulary: Vocabulary) -> list[int]:
    """For each code of the vocabulary in turn, the row of the model's embeddings that stands for it."""
    own, rows = model.vocabulary, []
    for feature, (start, size) in enumerate(
        zip(model.ensemble.offsets.tolist(), vocabulary.sizes, strict=True)
    ):
        codes = np.full(size, UNKNOWN)
        if own.salt == vocabulary.salt:  # it was only extended
            codes[: own.sizes[feature]] = range(own.sizes[feature])
        else:
            assert own.categories is not None
            codes[vocabulary.codes_of(feature, own.categories[feature])] = range(
                FIRST_KNOWN, own.sizes[feature]
            )
            codes[:FIRST_KNOWN] = range(FIRST_KNOWN)
        rows += (start + codes).tolist()
    return rows
