"""`dubio evaluate`"""

import json
import sys
from pathlib import Path

from ..offline.options import RECOGNISED, Reading
from .history import Files
from .options import ANY_HARDWARE, Count, Exact, HardwareOptions, Json, ModelFolder
from .output import progress_bars
from .policy import USUAL_POLICY, PolicyOptions
from .rule_options import Rules, read_with_rules


def evaluate(
    model: ModelFolder,
    history: Files,
    /,
    *,
    out: Path | None = None,
    top_cards: Count = 100,
    exact: Exact = False,
    rules: Rules = None,
    reading: Reading = RECOGNISED,
    routing: PolicyOptions = USUAL_POLICY,
    hardware: HardwareOptions = ANY_HARDWARE,
    as_json: Json = False,
) -> None:
    """Measure what a model's decisions cost, how well it detects fraud, and whether it knows its errors.

    Example: `dubio evaluate model 2026.csv --from 2026-04-08 --out report`

    Parameters
    ----------
    out
        A folder to write a self-contained report.html to.
    top_cards
        The k of card precision at k: how many cards investigators can check in a day.
    """
    from rich.console import Console

    from ..clock import span
    from ..models.storage import load_bundle
    from ..offline import evaluation
    from ..offline.costing import describe
    from ..offline.outcomes import METHOD_NAMES, gather_outcomes
    from ..offline.report.evaluation import tables, write_report

    bundle, policy, place = load_bundle(model), routing.choose(), hardware.choose()
    period, ruleset = read_with_rules(
        history, reading, bundle.contract, rules, may_challenge=bool(policy.step_up)
    )
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with progress_bars() as progress:
        outcomes = gather_outcomes(period, bundle, policy, place, progress, exact=exact, rules=ruleset)
    measured = evaluation.evaluate(outcomes, policy, top_cards=top_cards)

    if as_json:
        print(json.dumps(measured.summary() | {"model_version": bundle.version}, allow_nan=False))
    else:
        Console().print(*tables(measured))
    if out:
        shape = f"{bundle.model.members} × {max(bundle.model.passes, 1):,} passes"
        facts = {
            "Model": bundle.version,
            "Method": f"{METHOD_NAMES[bundle.model.method]}, {shape}",
            "History": ", ".join(file.name for file in history),
            "Period": span(outcomes.times),
            "Currency": bundle.contract.currency or "not stated",
            "Policy": describe(policy),
        }
        page = write_report(measured, out, title=f"Evaluation of {model.resolve().name}", facts=facts)
        print(f"Wrote {page}.", file=sys.stderr)
