"""`dubio replay`"""

import json
import logging
import sys
from dataclasses import replace
from pathlib import Path

from ..offline.options import RECOGNISED, Reading
from .history import Files
from .learning import USUAL_LEARNING, LearningOptions
from .options import ANY_HARDWARE, Exact, HardwareOptions, Json, ModelFolder
from .output import progress_bars
from .policy import USUAL_POLICY, PolicyOptions
from .rule_options import Rules, read_with_rules
from .scenarios import USUAL_WORLD, WorldOptions, scenarios


def replay(
    model: ModelFolder,
    history: Files,
    /,
    *,
    out: Path | None = None,
    exact: Exact = False,
    rules: Rules = None,
    world: WorldOptions = USUAL_WORLD,
    learning: LearningOptions = USUAL_LEARNING,
    routing: PolicyOptions = USUAL_POLICY,
    reading: Reading = RECOGNISED,
    hardware: HardwareOptions = ANY_HARDWARE,
    as_json: Json = False,
) -> None:
    """Run the whole loop on a labelled history, with no servers: decisions, reviews, labels and retraining.

    Rows before --from start the ledger. Values separated by commas are run side by side, in --label-delay,
    --capacity, --investigator-delay, --error-rate, --retrain-every, --extra-reviews, --block-cards, --policy
    and --review-budget.

    Example: `dubio replay model 2026.csv --from 2026-04-01 --retrain-every never,14d --out replay`

    Parameters
    ----------
    out
        A folder to write decisions.parquet and a self-contained report.html to.
    """
    import pyarrow as pa
    from rich.console import Console

    from ..clock import DAY, span
    from ..models.storage import load_bundle
    from ..offline.outcomes import require_labels, warn_of_hindsight
    from ..offline.prediction import write_decisions
    from ..offline.replay import run
    from ..offline.replay.results import Results
    from ..offline.report.replay import policies, tables, write_report

    bundle, place = load_bundle(model), hardware.choose()
    chosen = scenarios(world, learning, routing, bundle.contract.label_delay)
    period, ruleset = read_with_rules(
        history, reading, bundle.contract, rules, may_challenge=routing.challenge
    )
    chosen = [replace(one, exact=exact, rules=ruleset) for one in chosen]
    times = period.rows.transactions.times
    require_labels(period.rows)
    warn_of_hindsight(int(times[0]), bundle)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    logging.getLogger("dubio.feedback").setLevel(logging.WARNING)
    with progress_bars() as progress:
        results = [Results(run.replay(period, bundle, scenario, place, progress)) for scenario in chosen]

    if as_json:
        summaries = [each.summary() for each in results]
        print(json.dumps({"model_version": bundle.version, "scenarios": summaries}, allow_nan=False))
    else:
        Console().print(f"Policy: {policies(results)}\n", *tables(results), highlight=False)
    if out:
        write_decisions(pa.concat_tables(each.decisions() for each in results), out / "decisions.parquet")
        facts = {
            "Model": bundle.version,
            "History": ", ".join(file.name for file in history),
            "Period": span(times),
            "Currency": bundle.contract.currency or "not stated",
            "Policy": policies(results),
            "Label delay": world.label_delay
            or f"as in the history, or else {bundle.contract.label_delay / DAY:.3g}d",
            "Retraining": learning.retrain_every,
            "Cards blocked for": learning.block_cards,
            "Seed": str(learning.seed),
        }
        page = write_report(results, out, title=f"Replay of {model.resolve().name}", facts=facts)
        print(f"Wrote {out / 'decisions.parquet'} and {page}.", file=sys.stderr)
