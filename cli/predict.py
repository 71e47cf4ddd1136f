"""`dubio predict`"""

from collections import Counter
from pathlib import Path

from ..errors import InputError
from ..offline.options import RECOGNISED, Reading
from .history import Files
from .options import ANY_HARDWARE, Exact, HardwareOptions, Json, ModelFolder
from .output import progress_bars, report
from .policy import USUAL_POLICY, PolicyOptions
from .rule_options import Rules, read_with_rules


def predict(
    model: ModelFolder,
    history: Files,
    /,
    *,
    out: Path,
    exact: Exact = False,
    rules: Rules = None,
    reading: Reading = RECOGNISED,
    routing: PolicyOptions = USUAL_POLICY,
    hardware: HardwareOptions = ANY_HARDWARE,
    as_json: Json = False,
) -> None:
    """Decide each row of a history as the scorer would, and write the decisions in the file's order.

    Example: `dubio predict model 2026.csv --from 2026-04-01 --out decisions.csv`

    Parameters
    ----------
    out
        The .csv or .parquet file to write.
    """
    from ..models.storage import load_bundle
    from ..offline import prediction
    from ..stream.decider import Decider

    if out.resolve() in {file.resolve() for file in history}:
        raise InputError(f"--out {out} would overwrite the history. Name another file.")
    prediction.check_destination(out)
    bundle, policy, place = load_bundle(model), routing.choose(), hardware.choose()
    period, ruleset = read_with_rules(
        history, reading, bundle.contract, rules, may_challenge=bool(policy.step_up)
    )
    decider = Decider(bundle, policy, place, exact=exact, rules=ruleset)
    with progress_bars() as progress:
        decisions = prediction.predict(period, decider, progress)
    prediction.write_decisions(decisions.take(period.rows.places.argsort()), out)

    routes = dict.fromkeys(("approved", "declined", "review"), 0) | Counter(decisions["route"].to_pylist())
    counts = ", ".join(f"{count:,} {route}" for route, count in routes.items())
    report({"out": str(out), "rows": len(decisions)} | routes, f"Wrote {out}: {counts}.", as_json)
