"""From a prediction to what should happen. A policy is apart from the model, and has no state."""

from dataclasses import dataclass

from ..errors import InputError
from .arrays import Bools
from .uncertainty import Prediction


@dataclass(frozen=True)
class Policy:
    """Review what is uncertain; otherwise take the likelier class."""

    threshold: float = 0.4
    """Bits of entropy above which a transaction goes to review."""

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(f"--threshold is in bits, from 0 to 1; {self.threshold} is not.")

    @property
    def version(self) -> str:
        return f"entropy>{self.threshold:g}"

    def reviews(self, prediction: Prediction) -> Bools:
        return prediction.entropy > self.threshold

    def declines(self, prediction: Prediction) -> Bools:
        """What to do at once, whether or not a review follows."""
        return prediction.probability > 0.5
