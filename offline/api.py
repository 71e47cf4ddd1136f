"""Training and scoring from Python, through the same code as the commands."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from ..errors import one_of
from ..models.bundle import Bundle
from ..models.devices import Device
from ..models.hardware import Hardware
from ..models.policy.policy import DEFAULT_POLICY, USUAL_THRESHOLDS, PolicyName, usual_policy
from ..models.progress import Progress, silently
from ..models.storage import load_bundle, save_bundle, versioned
from ..models.training.recipes import Method, RecipeName, choose_recipe
from ..stream.decider import Decider
from . import prediction, training
from .options import RECOGNISED, Reading
from .period import Period, period_with_rules
from .replay.simulated_world import label_delay_of

File = str | PathLike[str]
Source = pd.DataFrame | File | Sequence[pd.DataFrame | File]


class Model:
    """A trained bundle. Get one from `dubio.load` or `dubio.train`."""

    def __init__(self, bundle: Bundle, hardware: Hardware) -> None:
        self._bundle, self._hardware = bundle, hardware

    def __repr__(self) -> str:
        return f"<dubio.Model {self.version}>"

    @property
    def version(self) -> str:
        """A hash of its content, which each of its decisions carries."""
        return self._bundle.version

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that it reads besides those with a role, and so the `features` of a message."""
        contract = self._bundle.contract
        return tuple(name for name in contract.schema.names if name not in contract.roles.filled)

    def save(self, folder: File) -> None:
        """Write it for `dubio score`, over any model that is there."""
        save_bundle(self._bundle, Path(folder))

    def score(
        self,
        history: Source,
        reading: Reading = RECOGNISED,
        *,
        policy: PolicyName = DEFAULT_POLICY.name,
        threshold: float | None = None,
        rules: File | None = None,
        exact: bool = False,
        progress: Progress = silently,
    ) -> pd.DataFrame:
        """The decision on each row, as `dubio predict` writes it, in the rows' order and with their index.

        Nothing is remembered between calls. For profiles, give the earlier rows too, and
        say where scoring starts with `Reading(since=...)`. `rules` is a file of rules and lists.
        """
        usual = usual_policy(one_of(USUAL_THRESHOLDS, policy, "The policy"))
        chosen = usual if threshold is None else replace(usual, threshold=threshold)
        contract, file = self._bundle.contract, Path(rules) if rules else None
        period, ruleset = period_with_rules(
            _sources(history), reading, contract, file, progress, may_challenge=False
        )
        decider = Decider(self._bundle, chosen, self._hardware, exact=exact, rules=ruleset)
        decisions: pd.DataFrame = prediction.predict(period, decider, progress).to_pandas()
        decisions = decisions.set_axis(period.rows.places).sort_index()
        if isinstance(history, pd.DataFrame):
            return decisions.set_axis(history.index.take(decisions.index.to_numpy()))
        return decisions


def load(folder: File, *, device: Device = "auto") -> Model:
    """The model in a folder, after checking that it is whole."""
    return Model(load_bundle(Path(folder)), Hardware.choose(device))


def train(
    history: Source,
    reading: Reading = RECOGNISED,
    *,
    method: Method = "emcd",
    recipe: RecipeName = "default",
    members: int | None = None,
    passes: int | None = None,
    label_delay: str = "7d",
    entities: Sequence[str] = (),
    search: bool = True,
    currency: str | None = None,
    seed: int = 0,
    device: Device = "auto",
    progress: Progress = silently,
) -> Model:
    """The model that `dubio train` makes of the same history and options."""
    chosen, delay = choose_recipe(recipe, method, members, passes), label_delay_of(label_delay)
    hardware = Hardware.choose(device)
    period = Period.read(_sources(history), reading, progress=progress, currency=currency)
    bundle, _, _ = training.first_model(
        period,
        chosen,
        currency=currency,
        labels=delay,
        entities=[entities] if isinstance(entities, str) else entities,
        search=search,
        seed=seed,
        hardware=hardware,
        progress=progress,
    )
    return Model(versioned(bundle), hardware)


def _sources(history: Source) -> list[Path | pd.DataFrame]:
    several = [history] if isinstance(history, pd.DataFrame | str | PathLike) else history
    return [one if isinstance(one, pd.DataFrame) else Path(one) for one in several]
