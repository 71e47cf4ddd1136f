"""How commands speak: results on standard output, progress on standard error."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..models.progress import Progress

SECONDS_BETWEEN_LINES = 5


def report(result: Mapping[str, object], sentence: str, as_json: bool) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else sentence, flush=True)


@contextmanager
def progress_bars(*, transient: bool = False) -> Iterator[Progress]:
    """One bar for each stage. A log has no bars, and gets a line now and then."""
    from rich import progress as rich
    from rich.console import Console

    if not (console := Console(stderr=True)).is_terminal:
        yield _lines()
        return
    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.MofNCompleteColumn()
    with rich.Progress(*columns, rich.TimeElapsedColumn(), console=console, transient=transient) as bars:
        tasks: dict[str, rich.TaskID] = {}

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done, total=total)

        yield advance


def _lines() -> Progress:
    due = time.monotonic() + SECONDS_BETWEEN_LINES

    def tell(stage: str, done: int, total: int) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + SECONDS_BETWEEN_LINES
            print(f"{stage}: {done:,} of {total:,}", file=sys.stderr, flush=True)

    return tell
