"""`dubio demo`"""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from cyclopts import Parameter

from ..offline.options import RECOGNISED, Reading
from .history import read
from .options import Json, Seed
from .output import progress_bars, report


def demo(
    *,
    data: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    currency: str | None = None,
    stay: bool = False,
    quick: bool = False,
    seed: Seed = 0,
    reading: Reading = RECOGNISED,
    as_json: Json = False,
) -> None:
    """See Dubio at work, with no servers: train, score a stream, retrain, federate, and stop an attack.

    Example: `dubio demo --data 2026-q1.csv --stay`

    Parameters
    ----------
    data
        Your own labelled history, in place of simulated payments. There is no federated round or attack then.
    currency
        The model's currency, if your history has several.
    stay
        Keep running afterwards, with the console open, and decide your own payments over HTTP or Kafka.
    quick
        Simulate fewer payments, send them faster and train by the quick recipe. The models catch less.
    seed
        Of the simulated payments and the training.
    """
    from rich.console import Console
    from rich.live import Live

    from ..demo.attack import defend
    from ..demo.endpoint import open_endpoint
    from ..demo.entrance import open_console
    from ..demo.partners import THEIR_FRAUD
    from ..demo.show import running
    from ..demo.sizes import FULL, SMALL
    from ..demo.stage import LEARNED_SHARE, NEW_FRAUD, set_stage, simulated_history
    from ..demo.view import closing_words, live_view
    from ..offline.inspection import warn_of_columns

    logging.getLogger("dubio").setLevel(logging.WARNING)
    logging.getLogger("dubio.stream.rollout.hot_swap").setLevel(logging.ERROR)  # the view tells of new models
    console = Console(stderr=True, highlight=False)
    with TemporaryDirectory() as name:
        folder, size = Path(name), SMALL if quick else FULL
        history, encore = (
            (read(data, reading, currency=currency).rows, 0) if data else simulated_history(size, seed)
        )
        warn_of_columns(history)
        kind = "payments" if data else "simulated payments"
        console.print(f"Learning from the first {LEARNED_SHARE:.0%} of {len(history) - encore:,} {kind}.")
        with progress_bars() as progress:
            stage = set_stage(history, encore, size, folder, progress, currency if data else None, seed)

        console.print("Streaming the next ones through the built-in broker, with their labels behind them.")
        console.print("Blocking cards after a fraud label is off here, for a history cannot replace a card.")
        if not data:
            console.print(f"They bring a kind of fraud that the model has never seen: {NEW_FRAUD}.")
        totals = stage.totals()
        view = Live(
            get_renderable=lambda: live_view(totals, len(stage.future) + len(stage.encore)), console=console
        )
        with running(stage, totals, folder) as show:
            with view:
                show.stream(stage.future, stage.bundle.contract.label_delay, size.rate)
                if encore:
                    console.print(
                        "Then it joins two banks, of which one knows a fraud that has just reached it: "
                        f"{THEIR_FRAUD}."
                    )
                    show.federate(stage)
            figures = defend(show, stage.attack, partial(console.print, markup=False)) if encore else {}
            report(totals.summary() | figures, closing_words(totals), as_json)
            if stay:
                with (
                    open_console(show.settings) as link,
                    open_endpoint(show.settings, show.decider, stage.state) as (url, token),
                    suppress(KeyboardInterrupt),
                ):
                    console.print(f"\nWork the queue at {link}", soft_wrap=True, markup=False)
                    console.print("For the README's curl, run this in another terminal:")
                    console.print(f"export URL={url} TOKEN={token}", soft_wrap=True, markup=False)
                    console.print(f"Still scoring what is sent to {show.settings.bootstrap}. Ctrl-C ends it.")
                    show.linger(stage.rest)
