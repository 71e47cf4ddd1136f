"""`dubio train`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ..errors import InputError
from ..infra.settings import Settings, StorageSettings
from ..offline.options import RECOGNISED, Reading
from .history import read
from .options import ANY_HARDWARE, HardwareOptions, Json, Seed
from .output import progress_bars, report

IN_THE_HOME = StorageSettings()


def train(
    history: Annotated[
        tuple[Path, ...], Parameter(help="One or more CSV, Parquet or JSON Lines files.")
    ] = (),
    /,
    *,
    out: Path,
    ledger: bool = False,
    prefix: str = "",
    method: Literal["mcd", "ensemble", "emcd"] = "emcd",
    recipe: Literal["default", "quick", "paper"] = "default",
    members: int | None = None,
    passes: int | None = None,
    few_shot: Literal["mlp", "resnet", "none"] | None = None,
    label_delay: str | None = None,
    entity: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    no_search: bool = False,
    currency: str | None = None,
    seed: Seed = 0,
    reading: Reading = RECOGNISED,
    storage: Annotated[StorageSettings, Parameter(name="*", group="Storage")] = IN_THE_HOME,
    hardware: HardwareOptions = ANY_HARDWARE,
    as_json: Json = False,
) -> None:
    """Train a model on labelled history.

    Example: `dubio train 2026-q1.csv --out model --currency EUR`

    Parameters
    ----------
    out
        The folder to write the model to.
    ledger
        Train on the ledger in --home or --storage. Columns, currency and label delay are the champion's.
    prefix
        With --ledger, the deployment's prefix.
    method
        Monte Carlo dropout on one network, a deep ensemble, or both together.
    recipe
        Dubio's own; a quick, weaker one for trials; or the uncertainty paper's, which is far slower.
    members
        Networks in the ensemble. The recipe's number unless given.
    passes
        Dropout passes of each member. The recipe's number unless given.
    few_shot
        The few-shot learner's encoder. Unless given, mlp, and none for the paper's recipe.
    label_delay
        How long after a payment its label is known: 7d unless given. Or `realistic`, as in `dubio replay`:
        profiles then hear of many frauds as late as chargebacks come, which suits a history without
        label times.
    entity
        A column to keep profiles of, or several joined by +, as in card1+addr1. Repeat it for more.
    no_search
        Look for no more entities, and keep all statistics of each --entity, whether or not they help.
    currency
        The model's currency. Others are converted by billing amounts or --rates, or else go to review.
    seed
        The same seed, history and machine give the same model.
    """
    if ledger == bool(history):
        raise InputError("Name one or more history files, or else say --ledger, but not both.")

    from sklearn.metrics import average_precision_score

    from ..models.storage import save_bundle
    from ..models.training.recipes import choose_recipe
    from ..offline import training
    from ..offline.replay.simulated_world import FixedDelay, label_delay_of

    chosen, delay = (
        choose_recipe(recipe, method, members, passes, few_shot),
        label_delay_of(label_delay or "7d"),
    )
    place = hardware.choose()
    if ledger:
        from ..feedback.ledger.ledger import Ledger
        from ..offline.ledger_history import champion_contract, read_ledger

        settings = Settings(home=reading.home, prefix=prefix, **vars(storage))
        if champion := champion_contract(settings):
            currency = currency or champion.currency
            delay = delay if label_delay else FixedDelay(champion.label_delay)
        wait = delay.delay if isinstance(delay, FixedDelay) else training.LABEL_DELAY
        period = read_ledger(Ledger(settings.ledger), reading, champion, wait, entity)
    else:
        period = read(list(history), reading, currency=currency)
    out.mkdir(parents=True, exist_ok=True)  # fails now, if it must, and not after the work
    with progress_bars() as progress:
        bundle, held_out, choices = training.first_model(
            period,
            chosen,
            currency=currency,
            labels=delay,
            entities=entity,
            search=not no_search,
            seed=seed,
            hardware=place,
            progress=progress,
        )
    bundle = save_bundle(bundle, out)

    model, origin = bundle.model, bundle.origin
    precision = held_out and average_precision_score(held_out.is_fraud, held_out.prediction.probability)
    result = {"model": str(out), "model_version": bundle.version, "method": model.method}
    report(
        result
        | {"members": model.members, "passes": model.passes, "validation_average_precision": precision}
        | {"entities": [asdict(choice) for choice in choices], "derived": bundle.contract.derived}
        | asdict(origin),
        f"Wrote {out} (version {bundle.version}), trained on {origin.rows:,} rows with {origin.frauds:,} "
        "frauds."
        + (f" Average precision on the latest rows, held out: {precision:.3f}." if held_out else "")
        + "".join(f"\nProfiles of {choice}." for choice in choices),
        as_json,
    )
