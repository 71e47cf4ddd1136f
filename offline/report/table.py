"""A table of finished text, which the page and the terminal each draw in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass

import rich.box
import rich.table
from rich.text import Text


@dataclass(frozen=True)
class Table:
    """A table of formatted text. A row's first cell names it; the others are figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: int | None = None  # the row to draw the eye to
    note: str | None = None  # what its figures assume

    def __rich__(self) -> rich.table.Table:
        title = Text(self.title, style="bold")
        table = rich.table.Table(
            title=title,
            title_justify="left",
            caption=Text(self.note) if self.note else None,
            caption_justify="left",
            box=rich.box.SIMPLE_HEAD,
            padding=(0, 1, 0, 0),
        )
        for place, name in enumerate(self.header):
            table.add_column(Text(name), justify="right" if place else "left", overflow="fold")
        for place, row in enumerate(self.rows):
            # As `Text`, or a name in square brackets would be read as markup.
            table.add_row(*map(Text, row), style="bold" if place == self.marked else None)
        return table
