"""`dubio models`"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from .authorship import Why, login
from .options import LOCAL, Json, Servers
from .output import report

if TYPE_CHECKING:
    from ..feedback.retraining.registry import Record
    from ..feedback.retraining.trial import Trial

models = App(name="models", help="See which model serves and why, and choose another.")

Who = Annotated[str | None, Parameter(help="Who decides this, for the record. Your login is recorded too.")]
NO_REASON = "No reason was given."


@models.command(name="list")
def list_events(*, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Show every promotion, rollback and retraining.

    Example: `dubio models list --json`
    """
    import msgspec
    import numpy as np

    from ..clock import rfc3339
    from ..feedback.retraining.registry import Registry

    registry = Registry(servers.registry)
    record = registry.read()
    times = rfc3339(np.array([event.time for event in record.events], dtype=np.int64))
    if as_json:
        events = [
            msgspec.to_builtins(e) | {"time": time} for e, time in zip(record.events, times, strict=True)
        ]
        print(json.dumps({"champion": record.champion, "held": record.is_held, "events": events}))
        return
    for event, time in zip(record.events, times, strict=True):
        who = event.by + (f" (login {event.login})" if event.login not in (None, event.by) else "")
        who += ", forced" if event.forced else ""
        print(f"{time[:19]}Z  {event.kind:11}  {event.version or '':16}  {who}: {event.why}")
    print(
        f"{record.champion} serves." if record.champion else f"No model is registered in {registry.folder}."
    )
    if record.is_held:
        print("A rollback holds: no winner serves by itself until `dubio models lift`.")


@models.command
def promote(
    model: str,
    /,
    *,
    force: bool = False,
    why: Why = NO_REASON,
    by: Who = None,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Try a model on the ledger's recent traffic, and have the scorers run it.

    Example: `dubio models promote model --why "Trained on the second quarter"`

    Parameters
    ----------
    model
        A version from `dubio models list`, or the start of one; or a folder that `dubio train` wrote.
    force
        Promote it although it does not fit the feed, or would decline or review far more than the champion.
    """
    from dataclasses import asdict

    from ..feedback.ledger.ledger import Ledger
    from ..feedback.retraining.promotion import Promoter, require_no_objection
    from ..feedback.retraining.trial import Trial
    from ..models.storage import load_bundle

    registry = (promoter := Promoter(servers)).registry
    promoter.adopt_offered()
    is_folder, seen = Path(model).is_dir(), registry.read()
    candidate = load_bundle(Path(model)) if is_folder else registry.load(registry.find(model))
    trial = Trial.of(candidate, Ledger(servers.ledger), registry)
    if not as_json:
        _show(trial)
    if not force:
        if trial.objections and as_json:
            print(json.dumps({"champion": seen.champion, "trial": asdict(trial)}))
        require_no_objection(candidate.version, trial, "--force promotes it all the same.")
    if trial.objections:
        print(f"Promoting it although {'; '.join(trial.objections)}.", file=sys.stderr)
    version = registry.add(candidate) if is_folder else candidate.version
    registry.promote(version, by or login(), why, login(), bool(trial.objections), seen.revision)
    if promoter.needs_warming(candidate, trial):
        result = {"champion": version, "held": registry.read().is_held, "trial": asdict(trial)}
        report(result, f"{version} serves once `dubio feedback` has warmed its new profiles.", as_json)
    else:
        _report(promoter.announce(), as_json, trial=asdict(trial))


@models.command
def rollback(
    *, why: Why = NO_REASON, by: Who = None, servers: Servers = LOCAL, as_json: Json = False
) -> None:
    """Return to the model that served before, and let no retrained one take over until `lift`.

    Example: `dubio models rollback --why "Declines have tripled"`
    """
    from ..feedback.retraining.promotion import Promoter

    promoter = Promoter(servers)
    promoter.registry.roll_back(by or login(), why, login())
    _report(promoter.announce(), as_json)


@models.command
def lift(*, why: Why = NO_REASON, by: Who = None, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """End a rollback's hold: the next winner of the gate serves by itself again.

    Example: `dubio models lift --why "The feed is mended"`
    """
    from ..feedback.retraining.registry import Registry

    Registry(servers.registry).lift(by or login(), why, login())
    report({"held": False}, "The hold is lifted.", as_json)


def _show(trial: "Trial") -> None:
    if not trial.payments:
        print("It was not tried: that needs a champion, and traffic in the ledger.")
        return
    print(f"On the latest {trial.payments:,} payments, from the champion's route to the candidate's:")
    print(" " * 10 + "".join(f"{route:>10}" for route in trial.moves))
    for route, moved in trial.moves.items():
        print(f"{route:10}" + "".join(f"{count:10,}" for count in moved.values()))
    print("By action, it declines {candidate:,} and the champion {champion:,}.".format_map(trial.declines))


def _report(record: "Record", as_json: bool, **more: object) -> None:
    hold = " No retrained model takes over until `dubio models lift`." if record.is_held else ""
    report(
        {"champion": record.champion, "held": record.is_held} | more,
        f"{record.champion} now serves.{hold}",
        as_json,
    )
