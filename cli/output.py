"""How commands speak: results on standard output, progress on standard error."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..models.progress import Progress


def report(result: Mapping[str, object], sentence: str, as_json: bool) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else sentence, flush=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each stage. Off a terminal, they are printed once, at the end."""
    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.MofNCompleteColumn()
    with rich.Progress(*columns, rich.TimeElapsedColumn(), console=Console(stderr=True)) as bars:
        tasks: dict[str, rich.TaskID] = {}

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done, total=total)

        yield advance
