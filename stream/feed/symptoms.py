"""Symptoms: the data-quality checks on each input of a transaction."""

from enum import Enum
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, MINUTE, SECOND
from ...compiled import Matrix, Out, Vector, compiled
from ...models.bundle import Bundle, Contract
from ...models.data.categories import MISSING, UNKNOWN, Vocabulary
from ...models.data.features import Features
from ...models.data.validation import Frequencies
from ..batches import Transactions
from ..currencies import foreign
from ..profiles.derivation import are_keys, feed, feed_schema, future_dated

AMOUNT, CURRENCY, CARD, MERCHANT, TIME = "amount", "currency", "card_id", "merchant_id", "timestamp"
FEATURES = "features"
"""The input name that stands for the features as a whole."""
SINCE_LAST = "card_seconds_since_last"

BEFORE_TRAINING = 180 * DAY
"""A date is early if it lies this long before the first that training saw."""
SOON_AGAIN = 10 * MINUTE
MARGIN = np.log(2)
"""A number is far outside its range at about twice its end. Nearer than that, it has merely drifted."""
FEATURE_FACTOR, AMOUNT_FACTOR = 5, 2
"""Ratios to the typical size that count as high or low. A feature's is wide, as it may follow the hour."""
TINY = 1 / 20
"""An amount is tiny below this share of the typical amount."""

_NAN = np.array([np.nan], np.float32)


class Kind(Enum):
    """A way in which an input can be wrong. The value is its wording in a message."""

    MISSING = "is missing"
    FAR = "lies far outside its usual range"
    HIGH = "is far larger than usual"
    LOW = "is far smaller than usual"
    TINY = "is tiny"
    ZERO = "is zero"
    UNKNOWN = "has unknown values"
    FOREIGN = "is not the model's"
    EARLY = "lies long in the past"
    LATE = "lies in the future"
    REPEATED = "was used minutes ago"
    CROWDED = "follows the others far more closely than usual"


_NORMAL_FROM = {Kind.MISSING: 0.05, Kind.FAR: 0.05, Kind.EARLY: 0.05, Kind.UNKNOWN: 0.6}
"""A symptom that is usually this common makes no payment suspect. Another currency always does."""


class Symptom(NamedTuple):
    """One kind of fault in one input, such as "amount is missing"."""

    input: str
    kind: Kind

    def __str__(self) -> str:
        return f"{self.input} {self.kind.value}"

    @property
    def keeps_face_value(self) -> bool:
        """Whether the model still reads the input: a fraudster could cause this, to hide it."""
        return self in (
            (AMOUNT, Kind.FAR),
            (AMOUNT, Kind.TINY),
            (CURRENCY, Kind.FOREIGN),
            (CARD, Kind.UNKNOWN),
        )


def feed_with_gaps(batch: Transactions, contract: Contract, vocabulary: Vocabulary) -> Features:
    """The feed to fit checks on. A category such as "null" is a gap, as it is to the model and the checks."""
    received, codes = feed(batch, contract), vocabulary.encode(batch.features.categorical)
    received.categorical[:, : codes.shape[1]][codes == MISSING] = None
    return received


def frequencies(received: Features, derived: Floats, contract: Contract) -> Frequencies:
    new, repeated = _new_and_repeated(derived, contract)
    missing, zero = received.missing().mean(0), (received.numeric == 0).mean(0)
    return Frequencies(missing, zero, float(new.mean()), float(repeated.mean()))


def derived_column(name: str, derived: Floats, contract: Contract) -> Floats:
    """NaN where the model has no such feature."""
    if name in contract.derived:
        return derived[:, contract.derived.index(name)]
    return _NAN.repeat(len(derived))


def _new_and_repeated(derived: Floats, contract: Contract) -> tuple[Bools, Bools]:
    count, gap = (derived_column(name, derived, contract) for name in ("card_count_30d", SINCE_LAST))
    return count == 0, gap < SOON_AGAIN / SECOND


def _tiny(amounts: Floats, typical: float) -> Bools:
    tiny: Bools = (np.abs(amounts) < TINY * typical) & (amounts != 0)
    return tiny


class Symptoms:
    """All symptoms that one model's transactions can show, with their expected rates and their detection."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, contract, schema = bundle, bundle.contract, feed_schema(bundle.contract)
        novelty = bundle.novelty
        with np.errstate(over="ignore"):
            ends = np.sinh([novelty.lows - MARGIN, novelty.highs + MARGIN]) * novelty.sizes
        self._range = ends.astype(np.float64)
        self._factors = np.array([*[FEATURE_FACTOR] * len(contract.schema.numeric), AMOUNT_FACTOR])

        # How common each was in training, or at most. NaN where the bundle does not tell.
        expected = {Symptom(FEATURES, Kind.MISSING): 0.0}
        always = zip(schema.names, bundle.completeness.always_present.tolist(), strict=True)
        expected |= {Symptom(name, Kind.MISSING): 0.0 if present else np.nan for name, present in always}
        for kind, share in ((Kind.FAR, 0.0), (Kind.HIGH, 0.5), (Kind.LOW, 0.5), (Kind.ZERO, np.nan)):
            expected |= {Symptom(name, kind): share for name in schema.numeric}
        expected[Symptom(AMOUNT, Kind.ZERO)] = float(np.mean(bundle.usual.amounts == 0))
        expected[Symptom(AMOUNT, Kind.TINY)] = float(_tiny(bundle.usual.amounts, novelty.sizes[-1]).mean())
        expected |= {Symptom(name, Kind.UNKNOWN): 0.5 for name in contract.schema.categorical}
        expected |= {
            Symptom(MERCHANT, Kind.UNKNOWN): 0.5,
            Symptom(CURRENCY, Kind.FOREIGN): 0.0,
            Symptom(TIME, Kind.EARLY): 0.0,
            Symptom(TIME, Kind.LATE): 0.0,
            Symptom(CARD, Kind.UNKNOWN): np.nan,
            Symptom(CARD, Kind.REPEATED): np.nan,
            Symptom(TIME, Kind.CROWDED): np.nan,
        }
        never_missing = [s for s, share in expected.items() if s.kind is Kind.MISSING and share == 0]
        if known := bundle.frequencies:
            expected |= zip((Symptom(n, Kind.MISSING) for n in schema.names), known.missing, strict=True)
            expected |= zip((Symptom(n, Kind.ZERO) for n in schema.numeric), known.zero, strict=True)
            expected[Symptom(CARD, Kind.REPEATED)] = known.repeated_cards
        self.all, self.expected = tuple(expected), np.array(list(expected.values()))
        self.place = {symptom: place for place, symptom in enumerate(self.all)}
        self.numeric = schema.numeric
        self._read = ~are_keys(contract)  # a new device is no fault of the feed
        unknown = [Symptom(name, Kind.UNKNOWN) for name in compress(contract.schema.categorical, self._read)]
        groups = (  # each with the number of its symptoms that a row must show
            (never_missing, 1),
            ([Symptom(name, Kind.FAR) for name in schema.numeric], 1),
            ([Symptom(CURRENCY, Kind.FOREIGN), Symptom(TIME, Kind.EARLY)], 1),
            ([Symptom(TIME, Kind.LATE)], 1),
            (unknown, max(len(unknown), 2)),  # one new category is common, and a row of nothing else is not
        )
        self._members = np.array([self.place[symptom] for members, _ in groups for symptom in members])
        self._group_ends = np.cumsum([len(members) for members, _ in groups])
        self._least = np.array([least for _, least in groups])
        self._kinds = {kind: np.array([symptom.kind is kind for symptom in self.all]) for kind in Kind}
        self.normal_from = np.array([_NORMAL_FROM.get(symptom.kind, np.inf) for symptom in self.all])

    def of_kind(self, *kinds: Kind) -> Bools:
        which: Bools = np.any([self._kinds[kind] for kind in kinds], axis=0)
        return which

    def summarised(self, shown: Bools) -> Bools:
        """(5, rows): incomplete, with a far number, foreign or early, late, and of only new categories."""
        summary = np.empty((len(self._least), len(shown)), bool)
        _summarise(shown, self._members, self._group_ends, self._least, summary)
        return summary

    def shown(
        self,
        batch: Transactions,
        received: Features,
        derived: Floats,
        sent_at: Ints,
        *,
        growth: Floats,
        earliest: int,
        crowded: Bools,
    ) -> Bools:
        """(rows, symptoms). `growth` is by how much each number's typical size has lastingly changed."""
        bundle, contract, values = self._bundle, self._bundle.contract, received.numeric
        missing, sizes = received.missing(), bundle.novelty.sizes * growth
        codes = bundle.model.vocabulary.encode(batch.features.categorical)
        missing[:, values.shape[1] :][:, : codes.shape[1]] |= codes == MISSING  # such as the text "null"
        of_numbers = np.empty((len(values), 4 * len(sizes)), bool)
        _check_numbers(values.astype(np.float32, copy=False), self._range, sizes, self._factors, of_numbers)
        new_cards, repeated_cards = _new_and_repeated(derived, contract)
        early = batch.times < max(earliest, bundle.origin.first_time - BEFORE_TRAINING)
        late = future_dated(batch, sent_at)
        timely = ~(early | late)
        new_merchants = derived_column("merchant_daily_payments_30d", derived, contract) == 0
        others = new_merchants & timely, foreign(batch, contract), early, late, new_cards & timely
        return np.concatenate(
            [
                missing.sum(1, keepdims=True) > bundle.completeness.most_missing,
                missing,
                of_numbers,
                _tiny(batch.amounts, sizes[-1])[:, None],
                (codes == UNKNOWN) & self._read,
                np.array([*others, repeated_cards, crowded]).T,
            ],
            axis=1,
        )


@compiled
def _check_numbers(
    values: Matrix[np.float32],
    ranges: Matrix[np.float64],
    sizes: Vector[np.float64],
    factors: Vector[np.int64],
    shown: Out[Matrix[np.bool_]],
) -> None:
    """Which numbers are far, then which are high, low and zero."""
    numbers = len(sizes)
    for row in range(len(values)):
        for at in range(numbers):
            value = values[row, at]
            shown[row, at] = (value < ranges[0, at]) | (value > ranges[1, at])
            shown[row, numbers + at] = abs(value) > sizes[at] * factors[at]
            shown[row, 2 * numbers + at] = (abs(value) < sizes[at] / factors[at]) & (value != 0)
            shown[row, 3 * numbers + at] = value == 0


@compiled
def _summarise(
    shown: Matrix[np.bool_],
    members: Vector[np.int64],
    group_ends: Vector[np.int64],
    least: Vector[np.int64],
    summary: Out[Matrix[np.bool_]],
) -> None:
    for row in range(len(shown)):
        start = 0
        for group, end in enumerate(group_ends):
            count = 0
            for at in range(start, end):
                count += shown[row, members[at]]
            summary[group, row], start = count >= least[group], end
