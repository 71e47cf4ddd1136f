"""Time and memory of `dubio train` on IEEE-CIS, from a tenth of its rows to all.

The model of all rows is kept for the other benchmarks.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet

from benchmarks.reference_sets import SETS, parser
from benchmarks.tables import print_table

TRAIN = """
import sys, time
from benchmarks.memory import peak_gib
from dubio.cli.app import main
assert main(["train", *sys.argv[1:], "--json"]) == 0
print([time.process_time(), peak_gib()])
"""


def measure(file, model):
    printed = subprocess.check_output([sys.executable, "-c", TRAIN, file, "--out", model], text=True)
    result, (seconds, memory) = map(json.loads, printed.splitlines())
    return {
        "rows": result["rows"],
        "epochs": result["epochs"],
        "CPU seconds": seconds,
        "peak, GiB": f"{memory:.2f}",
    }


def main():
    options = parser(__doc__).parse_args()
    whole = options.data / SETS["ieee-cis"][0].file
    table, rows = pyarrow.parquet.read_table(whole), []
    with TemporaryDirectory() as folder:
        for share in (0.1, 0.3):
            pyarrow.parquet.write_table(
                table[: int(len(table) * share)], part := Path(folder, "part.parquet")
            )
            rows.append(measure(part, Path(folder, "model")))
    print_table([*rows, measure(whole, options.models / "ieee-cis")])


if __name__ == "__main__":
    main()
