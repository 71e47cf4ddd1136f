"""The public data sets, split by time, and a model of the default recipe for each."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from dubio.cli.app import main
from dubio.models.storage import MANIFEST
from dubio.offline.options import Reading
from dubio.offline.period import Period


@dataclass(frozen=True)
class Split:
    file: str
    since: str | None = None
    until: str | None = None
    earlier: tuple[str, ...] = ()
    """Files whose rows only warm the profiles."""

    def files(self, data):
        return [data / file for file in (*self.earlier, self.file)]

    def arguments(self, data):
        """As the commands take it."""
        bounds = {"--from": self.since, "--until": self.until}
        return [*map(str, self.files(data)), *(word for pair in bounds.items() if pair[1] for word in pair)]

    def read(self, data, contract=None):
        return Period.read(self.files(data), Reading(since=self.since, until=self.until), contract)


HANDBOOK = "handbook/transactions.parquet"
DAY_108, BEFORE_IEEE_TEST = str(108 * 86_400), ("ieee-cis/train.parquet", "ieee-cis/gap.parquet")
SETS = {
    "ieee-cis": (
        Split("ieee-cis/train.parquet"),
        Split("ieee-cis/test.parquet", DAY_108, earlier=BEFORE_IEEE_TEST),
    ),
    "ulb": (Split("ulb/train.parquet"), Split("ulb/test.parquet")),
    "handbook": (Split(HANDBOOK, "2018-07-25", "2018-08-01"), Split(HANDBOOK, "2018-08-08", "2018-08-15")),
}
TITLES = {"ieee-cis": "IEEE-CIS", "ulb": "ULB", "handbook": "Handbook"}


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="reused if they are there")
    return parser


def model_for(name, options):
    """The folder of the set's model, which `dubio train` makes with no options if it is not there."""
    folder = options.models / name
    if not (folder / MANIFEST).exists():
        assert main(["train", *SETS[name][0].arguments(options.data), "--out", str(folder)]) == 0
    return folder
