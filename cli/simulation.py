"""`dubio federation simulate`"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ..errors import InputError
from ..offline.options import RECOGNISED, Reading
from .enrolment import Share, ShareCap
from .history import Files, read
from .options import ANY_HARDWARE, Count, HardwareOptions, Json, LabelDelay
from .output import progress_bars


def simulate(
    history: Files,
    /,
    *,
    test: Annotated[list[Path], Parameter(consume_multiple=True)],
    split_by: str,
    banks: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=100))] = 8,
    share: Share = (),
    share_cap: ShareCap = 5,
    rounds: Count = 60,
    fraction: float = 1,
    members: int | None = None,
    quick: bool = False,
    pooled: Path | None = None,
    test_from: str | None = None,
    test_until: str | None = None,
    out: Path | None = None,
    label_delay: LabelDelay = "7d",
    currency: str | None = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**62))] = 0,
    reading: Reading = RECOGNISED,
    hardware: HardwareOptions = ANY_HARDWARE,
    as_json: Json = False,
) -> None:
    """Split a history between banks, and compare them alone, federated and pooled. It needs no servers.

    Example: `dubio federation simulate q1.csv --test q2.csv --banks 8 --split-by card_id --out report`

    Parameters
    ----------
    test
        Later rows, to measure on. They choose nothing, and the history warms their features.
    split_by
        The column that says whose a row is.
    banks
        How many there are. A column with no more values than this gives each value a bank.
    rounds
        The most that are played. The latest training rows choose how many count.
    fraction
        The share of the banks that each round samples.
    members
        Networks in every ensemble. 5 unless given, or 2 with --quick.
    quick
        Train by the quick recipe, to try the options out. The figures are then too low.
    pooled
        A model that `dubio train` made of the same history, which saves training it again.
    test_from
        Like --from, for the test rows.
    test_until
        Like --until, for the test rows.
    out
        A folder to write a self-contained report.html to, with the plot by round.
    currency
        The models' currency.
    seed
        Of everything random.
    """
    from rich.console import Console

    from ..feedback.federation.rounds import Rules
    from ..models.federated.bank_profile import Conventions
    from ..models.federated.sharing import Sharing, shared_entities
    from ..models.storage import load_bundle
    from ..models.training.recipes import choose_recipe
    from ..offline.federation import simulation
    from ..offline.federation.split import Split
    from ..offline.inspection import warn_of_columns
    from ..offline.reading import parse_duration
    from ..offline.report.federation import comparison, write_report
    from ..offline.training import contract_of

    recipe = choose_recipe("quick" if quick else "default", members=members)
    rules = Rules(fraction=fraction, seed=seed)
    past, trained = read(history, reading, currency=currency), load_bundle(pooled) if pooled else None
    contract = contract_of(past.history, currency, parse_duration(label_delay))
    entities = shared_entities(share, Conventions.of(contract), contract.roles.card, contract.roles.merchant)
    sharing = Sharing(entities, share_cap)
    contract = contract.extended(sharing.statistics(prefix=""))  # or sharing would get the credit for them
    setup = simulation.Setup(
        recipe=recipe, most_rounds=rounds, rules=rules, sharing=sharing, hardware=hardware.choose()
    )
    warn_of_columns(past.rows)
    past = past.converted(contract)
    if trained and (trained.contract, trained.model.members) != (contract, recipe.members):
        raise InputError(f"{pooled} has other inputs or members than this run. Leave --pooled out.")
    later = read(test, replace(reading, since=test_from, until=test_until), contract)
    if later.rows.transactions.times[0] < past.rows.transactions.times[-1]:
        raise InputError("The test rows start before the training rows end. See --until and --test-from.")
    if reading.until:  # the rows between --until and the test's are not learned from, but they happened
        later = later.after(read(history, replace(reading, until=None), contract).history)
    split = Split.of(past.rows, split_by, banks)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with progress_bars() as progress:
        summary = simulation.simulate(past, later, contract, split, setup, trained, progress).summary()

    if as_json:
        print(json.dumps(summary, allow_nan=False))
    else:
        Console().print(comparison(summary))
    if out:
        facts = {
            "History": ", ".join(file.name for file in history),
            "Test": ", ".join(file.name for file in test),
            "Shared": ", ".join(share) or "only weights",
            "Members": str(recipe.members),
            "Seed": str(seed),
        }
        page = write_report(summary, out, title=f"{len(split.names)} banks, split by {split_by}", facts=facts)
        print(f"Wrote {page}.", file=sys.stderr)
