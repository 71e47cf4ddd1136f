"""A bank's profile: the feature statistics that a founder shares. It holds no row, and no category's name."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from ...arrays import FLOAT32_MAX, Floats
from ...errors import InputError
from ...files import require_format, with_tuples
from ..bundle import Bundle, Contract
from ..data.encoding import PiecewiseEncoder
from ..data.profiles import BUILT_IN
from ..storage import load_bundle

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """The features, currency and label delay that all banks must have in common."""

    numeric: tuple[str, ...]
    categorical: tuple[str, ...]
    derived: tuple[str, ...]
    currency: str | None
    label_delay: int

    @classmethod
    def of(cls, contract: Contract) -> Self:
        return cls(
            numeric=contract.schema.numeric,
            categorical=contract.schema.categorical,
            derived=contract.derived,
            currency=contract.currency,
            label_delay=contract.label_delay,
        )

    def differences(self, agreed: Self) -> list[str]:
        """How these differ from the agreed ones, in words.

        The order of the columns does not count, and a bank may have more profiles than the others.
        """
        found = []
        for kind in ("numeric", "categorical", "derived"):
            own, others = set(getattr(self, kind)), set(getattr(agreed, kind))
            extra = {name for name in own - others if kind != "derived" or name in BUILT_IN}
            for verb, names in (("lacks the", others - own), ("has the extra", extra)):
                if names:
                    found.append(f"it {verb} {kind} features {', '.join(map(json.dumps, sorted(names)))}")
        if self.currency != agreed.currency:
            found.append(
                f"its currency is {self.currency or 'not named'}, not {agreed.currency or 'unnamed'}"
            )
        # Only outcomes depend on it.
        if self.label_delay != agreed.label_delay and any("_fraud" in name for name in agreed.derived):
            own_days, days = (conventions.label_delay / 86_400_000 for conventions in (self, agreed))
            found.append(f"its label delay is {own_days:g} days, not {days:g}")
        return found


@dataclass(frozen=True, kw_only=True)
class Scale:
    """One number's part of a `PiecewiseEncoder`."""

    median: float
    size: float
    spread: float | None
    """None if it never varied."""
    has_gaps: bool
    edges: tuple[float, ...]
    tail_edges: tuple[float, ...]
    """The few-shot learner's."""


@dataclass(frozen=True)
class Description:
    """A bank's profile: its conventions, and the scale of each numeric feature."""

    conventions: Conventions
    scales: dict[str, Scale]
    categories: int
    """How many the bank's model knows, over all features."""

    @classmethod
    def of(
        cls, conventions: Conventions, encoding: PiecewiseEncoder, tails: PiecewiseEncoder, categories: int
    ) -> Self:
        """The profile of these encoders.

        Edges are amounts and counts that really occurred, so they are rounded.
        """
        scales = {}
        for feature, name in enumerate(conventions.numeric + conventions.derived):
            median, spread = _rounded(encoding.medians[feature].item(), 4), encoding.spreads[feature].item()
            scales[name] = Scale(
                median=median,
                size=_rounded(encoding.sizes[feature].item()),
                spread=_rounded(spread) if math.isfinite(spread) else None,
                has_gaps=feature in encoding.flagged,
                edges=_rounded_about(median, encoding.edges(feature)),
                tail_edges=_rounded_about(median, tails.edges(feature)),
            )
        return cls(conventions, scales, int(_rounded(categories)))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Raises one of `MALFORMED`."""
        conventions = Conventions(**with_tuples(fields["conventions"]))
        scales = {
            name: Scale(**with_tuples(fields["scales"][name]))
            for name in conventions.numeric + conventions.derived
        }
        for name, scale in scales.items():
            numbers = [scale.median, *scale.edges, *scale.tail_edges, scale.size, scale.spread or 1]
            if not all(abs(number) <= FLOAT32_MAX for number in numbers) or min(numbers[-2:]) <= 0:
                raise ValueError(f"the scale of {json.dumps(name)} has a number out of range")
        return cls(conventions, scales, int(fields["categories"]))


MALFORMED = (KeyError, TypeError, ValueError, AttributeError)


def describe(bundle: Bundle) -> Description:
    encoding = bundle.model.encoder
    if not isinstance(encoding, PiecewiseEncoder):
        raise InputError(
            "A federation is founded from models of the default recipe, and this is the paper's."
        )
    tails = bundle.learner.encoding if bundle.learner else encoding
    return Description.of(
        Conventions.of(bundle.contract), encoding, tails, sum(bundle.model.vocabulary.sizes)
    )


def save_description(description: Description, file: Path) -> None:
    file.write_text(json.dumps({"format": FORMAT} | asdict(description), indent=1), encoding="utf-8")


def read_description(path: Path) -> Description:
    """From a model's folder, or from the file that `save_description` wrote."""
    if path.is_dir():
        return describe(load_bundle(path))
    try:
        fields = json.loads(path.read_bytes())
        require_format(path, int(fields["format"]), FORMAT)
        return Description.from_json(fields)
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(
            f"{path} is no description ({type(error).__name__}: {error}). Write one with "
            "`dubio federation describe MODEL`."
        ) from error


def _rounded_about(median: float, edges: Floats) -> tuple[float, ...]:
    return tuple(sorted({_rounded(median + _rounded(edge - median), 7) for edge in edges.tolist()}))


def _rounded(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")
