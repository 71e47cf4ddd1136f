"""Training recipes: the hyperparameters that decide how a model is made, apart from its data."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from ...errors import InputError, one_of
from ..fewshot.encoders import EncoderName

Method = Literal["mcd", "ensemble", "emcd"]
RecipeName = Literal["default", "quick", "paper"]

MOST_MEMBERS = 100
MOST_PASSES = 10_000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The hyperparameters of a model's architecture and training."""

    name: RecipeName
    members: int
    passes: int
    """Dropout passes of each member in inference; 0 runs each once, without dropout."""
    widths: tuple[tuple[int, int], ...]
    """For each hidden layer, the least and the most units that a member may draw."""
    dropout: float

    encoder: Literal["standard", "piecewise"]
    least_category_count: int = 1
    embedding: int = 0
    """Channels that each member learns for each categorical feature."""
    embedding_pace: float = 1
    """Their learning rate, as a multiple of the layers'."""
    category_dropout: float = 0
    """How often training shows a category as unknown, so that no member leans on one."""

    epochs: int
    """The most, if there is validation; else exactly these."""
    batch_size: int
    learning_rate: float = 1e-3
    weight_decay: float = 0
    sparsity: float = 0
    """The L1 decay of the first layer, times the number of frauds.

    It drops the inputs that say nothing, as a tree would. Like any prior, it fades as evidence grows.
    """
    averaging: float = 0
    """The decay of the moving average of the weights, which is what is kept; 0 keeps the last."""
    genuine_per_fraud: int | None = None
    """Each epoch takes all frauds and this many fresh genuine rows for each; `None` takes all."""
    taught: float = 0
    """Augmented rows, labelled by boosted trees, for each real row."""
    trees: int = 120
    tree_bins: int = 255
    """The most bins into which those trees cut a number."""
    least_steps: int = 0
    """Where frauds are few, an epoch draws again until it has this many batches."""
    validation: float = 0
    """The latest share of the history, which chooses the epochs and calibrates the probabilities."""
    patience: int = 2
    least_tuning_draws: int = 60_000
    """The fewest real rows that a fine-tuning draws."""
    least_round_draws: int = 12_500
    """The fewest real rows that a bank draws in a federated round, which is otherwise one epoch."""

    few_shot: EncoderName | None = "mlp"
    """The few-shot learner's encoder; `None` for no learner."""
    episodes: int = 150
    """Of the few-shot learner's training."""

    def draw_widths(self, rng: np.random.Generator) -> tuple[tuple[int, ...], ...]:
        least, most = np.array(self.widths).T
        drawn = rng.integers(least, most, size=(self.members, len(self.widths)), endpoint=True)
        return tuple(map(tuple, drawn.tolist()))


DEFAULT = Recipe(
    name="default",
    members=5,
    passes=16,
    widths=((256, 256), (128, 128)),
    dropout=0.2,
    encoder="piecewise",
    least_category_count=5,
    embedding=16,
    category_dropout=0.3,
    epochs=8,
    batch_size=512,
    weight_decay=0.5,
    sparsity=30,
    averaging=0.998,
    genuine_per_fraud=8,
    taught=1,
    least_steps=100,
    validation=0.15,
)

# The same steps as the default, each with less effort: for trying a set-up out, not for real decisions.
QUICK = replace(
    DEFAULT,
    name="quick",
    members=2,
    passes=8,
    widths=((64, 64), (32, 32)),
    epochs=3,
    learning_rate=3e-3,
    trees=50,
    tree_bins=32,
    least_steps=50,
    least_tuning_draws=20_000,
    least_round_draws=5000,
    episodes=50,
)

# The paper gives no batch size.
PAPER = Recipe(
    name="paper",
    members=30,
    passes=1000,
    widths=((256, 385), (64, 256), (16, 32)),
    dropout=0.3,
    encoder="standard",
    epochs=50,
    batch_size=256,
    few_shot=None,
)
PAPER_MCD_WIDTHS = ((256, 256), (64, 64), (16, 16))

RECIPES: dict[str, Recipe] = {recipe.name: recipe for recipe in (DEFAULT, QUICK, PAPER)}


def choose_recipe(
    name: RecipeName = "default",
    method: Method = "emcd",
    members: int | None = None,
    passes: int | None = None,
    few_shot: EncoderName | Literal["none"] | None = None,
) -> Recipe:
    """The three methods are one family: MCD has one member, and an ensemble no dropout passes."""
    one_of(get_args(RecipeName), name, "The recipe")
    one_of(get_args(Method), method, "The method")
    if method == "mcd" and members not in (None, 1):
        raise InputError(f"MCD is one network, not {members}. Leave out members, or use the method emcd.")
    if method == "ensemble" and passes not in (None, 1):
        raise InputError("An ensemble runs each member once. Leave out passes, or use the method emcd.")
    require_count(members, MOST_MEMBERS, "members")
    require_count(passes, MOST_PASSES, "passes")

    recipe = RECIPES[name]
    recipe = replace(recipe, members=members or recipe.members, passes=passes or recipe.passes)
    if few_shot:
        recipe = replace(recipe, few_shot=None if few_shot == "none" else few_shot)
    if method == "mcd":
        return replace(recipe, members=1, widths=PAPER_MCD_WIDTHS if name == "paper" else recipe.widths)
    return replace(recipe, passes=0) if method == "ensemble" else recipe


def require_count(count: int | None, most: int, name: str) -> None:
    if count is not None and not 1 <= count <= most:
        raise InputError(f"The number of {name} goes from 1 to {most:,}; {count} is outside that.")
