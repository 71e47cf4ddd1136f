"""The training pipeline: from a labelled history to a model bundle."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Bools
from ..clock import DAY
from ..errors import InputError
from ..models.bundle import Bundle, Contract, Origin
from ..models.cascade.distillation import MOST_ROWS, distil
from ..models.data.examples import Examples
from ..models.data.normalisation import fold
from ..models.data.profiles import usual_statistics
from ..models.data.validation import Completeness, Novelty
from ..models.ensemble.uncertainty import RunningMoments
from ..models.fewshot.learner import Learner
from ..models.fewshot.training import PRACTICES, fit_learner
from ..models.hardware import CPU, Hardware
from ..models.policy.traffic import SAMPLE_ROWS, Traffic
from ..models.progress import Progress, silently
from ..models.training.fit import Validation, fit, raw_logits
from ..models.training.recipes import Recipe
from ..stream.currencies import ORIGINAL_CURRENCY
from ..stream.feed.symptoms import feed_with_gaps, frequencies
from ..stream.feed.validation import forced_reviews
from ..stream.profiles.outcomes import LONGEST_LABEL_DELAY
from .cold_starts import with_cold_starts
from .entity_search.candidates import id_columns
from .entity_search.search import Choice, choose_profiles
from .examples import training_rows
from .history import History
from .inspection import warn_of_columns
from .period import Period
from .replay.simulated_world import FixedDelay, RealisticDelay

LABEL_DELAY = 7 * DAY
FEWEST_OF_A_CLASS = 20
MOST_FRAUD = 0.6
"""The highest share of fraud among labelled rows. It leaves room for the paper's balanced sample."""

_log = logging.getLogger(__name__)


def contract_of(history: History, currency: str | None = None, label_delay: int = LABEL_DELAY) -> Contract:
    """What a model trained on this history will expect."""
    if not history.roles.label:
        raise InputError("Training needs labels, and no column holds them. Name one with --label.")
    if label_delay > LONGEST_LABEL_DELAY:
        raise InputError(f"--label-delay may be {LONGEST_LABEL_DELAY // DAY} days at most.")
    schema = history.transactions.features.schema
    if unusable := [name for name in schema.names if re.search(r'["\\\x00-\x1f]', name)]:
        raise InputError(
            f"The column {unusable[0]!r} cannot name a feature of a message, for it holds a double quote, "
            "a backslash or a line break. Rename it, or leave it out with --ignore."
        )
    keys = tuple(name for name in id_columns(history.transactions) if name in schema.categorical)
    contract = Contract(
        roles=replace(history.roles, keys=keys),
        schema=schema,
        derived=(),
        currency=_currency(history, currency),
        label_delay=label_delay,
        card_key=history.tokens.fingerprint if history.tokens else None,
    ).declaring(usual_statistics(history.roles))
    originals = history.converted(contract).transactions.original_currencies
    if originals is None or not originals.astype(bool).any() or ORIGINAL_CURRENCY in map(fold, schema.names):
        return contract
    return replace(
        contract,
        roles=replace(contract.roles, filled=(ORIGINAL_CURRENCY,)),
        schema=replace(schema, categorical=(*schema.categorical, ORIGINAL_CURRENCY)),
    )


def first_model(
    period: Period,
    recipe: Recipe,
    *,
    currency: str | None = None,
    labels: FixedDelay | RealisticDelay = FixedDelay(LABEL_DELAY),  # noqa: B008
    entities: Sequence[str] = (),
    search: bool = True,
    seed: int = 0,
    hardware: Hardware = CPU,
    progress: Progress = silently,
) -> tuple[Bundle, Validation | None, list[Choice]]:
    """All that `dubio train` does with a history: warn of its columns, choose the profiles, and learn."""
    contract = contract_of(
        period.history, currency, labels.delay if isinstance(labels, FixedDelay) else LABEL_DELAY
    )
    warn_of_columns(period.rows)
    if isinstance(labels, RealisticDelay):
        times = labels.as_profiles_see_them(period.history, np.random.default_rng(seed))
        period = replace(period, simulated_label_times=times)
    contract, choices = choose_profiles(
        period, contract, recipe, entities, search=search, seed=seed, progress=progress
    )
    return *train(period, contract, recipe, seed=seed, hardware=hardware, progress=progress), choices


def train(
    period: Period,
    contract: Contract,
    recipe: Recipe,
    *,
    seed: int = 0,
    hardware: Hardware = CPU,
    progress: Progress = silently,
) -> tuple[Bundle, Validation | None]:
    """Learn from the period's labelled rows."""
    rows, examples = training_rows(period, contract, progress)
    _require_credible_labels(examples.is_fraud, period, contract)
    batch, inputs, is_fraud = rows.transactions, examples.features, examples.is_fraud
    taught = with_cold_starts(inputs, rows, period, contract, seed)
    model, validation = fit(taught, is_fraud, recipe, seed=seed, hardware=hardware, progress=progress)
    origin = Origin(
        recipe=recipe.name,
        rows=len(batch),
        frauds=int(is_fraud.sum()),
        first_time=int(batch.times[0]),
        last_time=int(batch.times[-1]),
        epochs=validation.epochs if validation else recipe.epochs,
        seen_until=int(batch.times[-1]),
        last_label_time=int(np.nanmax(rows.label_times, initial=0)),
    )
    received = feed_with_gaps(batch, contract, model.vocabulary)
    completeness, novelty = Completeness.fit(received), Novelty.fit(received)
    if validation:
        scores = validation.prediction
    else:
        logits = raw_logits(model, inputs[-SAMPLE_ROWS:], hardware)
        scores = RunningMoments.of(logits.sigmoid()[None]).estimate().prediction
    latest = slice(-max(len(scores.probability), MOST_ROWS), None)
    batch, inputs, taught, received = batch[latest], inputs[latest], taught[latest], received[latest]
    forced = forced_reviews(batch, contract, completeness, novelty)
    scored = slice(-len(scores.probability), None)
    bundle = Bundle(
        model=model,
        contract=contract,
        completeness=completeness,
        novelty=novelty,
        origin=origin,
        usual=Traffic.of(scores, batch.amounts[scored], forced[scored])[-SAMPLE_ROWS:],
        frequencies=frequencies(received, inputs.numeric[:, len(contract.schema.numeric) :], contract),
        learner=_learner(examples, recipe, seed, progress),
        distilled=distil(
            model, taught[~forced], batch.amounts[~forced], seed=seed, hardware=hardware, progress=progress
        ),
    )
    return bundle, validation


def _learner(examples: Examples, recipe: Recipe, seed: int, progress: Progress) -> Learner | None:
    if not recipe.few_shot:
        return None
    practice = replace(PRACTICES[recipe.few_shot], episodes=recipe.episodes)
    return fit_learner(examples, recipe.few_shot, seed, progress, practice)


def _require_credible_labels(is_fraud: Bools, period: Period, contract: Contract) -> None:
    """A model of a few frauds approves everything, and one of misread labels declines everything."""
    frauds, genuine, column = int(is_fraud.sum()), int((~is_fraud).sum()), contract.roles.label
    if frauds > MOST_FRAUD * len(is_fraud):
        empty = int(np.isnan(period.rows.labels).sum())
        way_on = (
            f"{empty:,} labels are empty, which means not known yet. If those rows are genuine, write 0 "
            'or say --genuine-words "".'
            if empty > frauds
            else "If the column marks the genuine ones, say so with --fraud-words and --genuine-words, or "
            "name another with --label. If the file is an extract of frauds, add the genuine payments."
        )
        raise InputError(
            f'By the column "{column}", {frauds / len(is_fraud):.0%} of the labelled rows are fraud '
            f"({frauds:,} against {genuine:,} genuine), so a model would decline most payments. {way_on}"
        )
    if min(frauds, genuine) < FEWEST_OF_A_CLASS:
        raise InputError(
            f"Training needs at least {FEWEST_OF_A_CLASS} frauds and as many genuine payments, and has "
            f'{frauds:,} and {genuine:,} by the column "{column}". A model of so few is sure and wrong. '
            "Give it more history, or check --label, --from and --until."
        )


def _currency(history: History, given: str | None) -> str | None:
    if given is not None:
        if not re.fullmatch("[A-Za-z]{3}", given):
            raise InputError(f'--currency takes a code of three letters, such as EUR; "{given}" is not one.')
        return given.upper()
    stated = history.stated_currencies
    if len(stated) > 1:
        raise InputError(
            f"The history has amounts in {', '.join(stated[:5])}, and a model knows one currency. "
            "Name it with --currency, and convert the others with --rates or --billing-amount."
        )
    if not stated:
        _log.warning("No currency is known, so any will be taken at face value. Name it with --currency.")
    return stated[0] if stated else None
