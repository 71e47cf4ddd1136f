"""`dubio models`"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from getpass import getuser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from ..errors import InputError
from ..infra.settings import Settings
from .options import LOCAL, Json, Servers
from .output import report

if TYPE_CHECKING:
    from ..feedback.registry import Registry

models = App(name="models", help="See which model serves and why, and choose another.")

Who = Annotated[str | None, Parameter(help="Who decides this, for the record. Your login unless given.")]
Why = Annotated[str, Parameter(help="The reason, for the record.")]
NO_REASON = "No reason was given."


@models.command(name="list")
def list_events(*, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Show every promotion, rollback and retraining.

    Example: `dubio models list --json`
    """
    import msgspec
    import numpy as np

    from ..feedback.registry import Registry
    from ..stream.clock import rfc3339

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
        print(f"{time[:19]}Z  {event.kind:11}  {event.version or '':16}  {event.by}: {event.why}")
    print(
        f"{record.champion} serves." if record.champion else f"No model is registered in {registry.folder}."
    )
    if record.is_held:
        print("A rollback holds: no winner serves by itself until `dubio models lift`.")


@models.command
def promote(
    model: str, /, *, why: Why = NO_REASON, by: Who = None, servers: Servers = LOCAL, as_json: Json = False
) -> None:
    """Have the scorers run a model.

    Example: `dubio models promote model --why "Trained on the second quarter"`

    Parameters
    ----------
    model
        A version from `dubio models list`, or the start of one; or a folder that `dubio train` wrote.
    """
    from ..models.storage import load_bundle
    from ..stream.announcements import Listener

    with _announcing(servers, as_json) as registry:
        with closing(Listener(servers)) as listener, suppress(InputError):
            if listener.offered and not registry.read().champion:  # so that there is a way back to it
                registry.adopt(listener.offered.load(), "The scorer started with it.")
        version = registry.add(load_bundle(Path(model))) if Path(model).is_dir() else registry.find(model)
        registry.promote(version, by or getuser(), why)


@models.command
def rollback(
    *, why: Why = NO_REASON, by: Who = None, servers: Servers = LOCAL, as_json: Json = False
) -> None:
    """Return to the model that served before, and let no retrained one take over until `lift`.

    Example: `dubio models rollback --why "Declines have tripled"`
    """
    with _announcing(servers, as_json) as registry:
        registry.roll_back(by or getuser(), why)


@models.command
def lift(*, why: Why = NO_REASON, by: Who = None, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """End a rollback's hold: the next winner of the gate serves by itself again.

    Example: `dubio models lift --why "The feed is mended"`
    """
    from ..feedback.registry import Registry

    Registry(servers.registry).lift(by or getuser(), why)
    report({"held": False}, "The hold is lifted.", as_json)


@contextmanager
def _announcing(servers: Settings, as_json: bool) -> Iterator["Registry"]:
    """Tell the scorers of the change at once: a rollback must work while the feedback service is down."""
    from ..feedback.registry import Registry
    from ..infra.topics import Topic, require_topics
    from ..stream.announcements import Announcer

    require_topics(servers, Topic.MODELS)
    yield (registry := Registry(servers.registry))
    record = registry.read()
    assert record.champion
    Announcer(servers).bundle(registry.folder / record.champion, record.champion)
    hold = " No retrained model takes over until `dubio models lift`." if record.is_held else ""
    report(
        {"champion": record.champion, "held": record.is_held}, f"{record.champion} now serves.{hold}", as_json
    )
