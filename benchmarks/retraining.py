"""Whether retraining costs money where only chargebacks tell: three periods of the Handbook set.

A model of one member learns 45 days. The next 21 are replayed with and without retraining.
"""

import json
import subprocess
import sys
from datetime import date, timedelta

from benchmarks.reference_sets import HANDBOOK, parser
from benchmarks.tables import print_table
from dubio.models.storage import MANIFEST

FIRST_DAYS = ("2018-04-05", "2018-05-01", "2018-06-09")
WORLD = ("--label-delay", "realistic:3d", "--capacity", 0, "--extra-reviews", 0, "--block-cards", "never")


def dubio(*arguments):
    command = [sys.executable, "-m", "dubio", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command))


def measure(first, options):
    history, model = options.data / HANDBOOK, options.models / f"handbook-{first}"
    live, end = first + timedelta(45), first + timedelta(66)
    if not (model / MANIFEST).exists():
        small = "--members", 1, "--few-shot", "none"
        dubio("train", history, "--from", first, "--until", live, *small, "--out", model)
    period = "--from", live, "--until", end
    result = dubio("replay", model, history, *period, *WORLD, "--retrain-every", "never,14d")
    frozen, retrained = result["scenarios"]
    for attempt in retrained["retrainings"]:
        print(attempt["time"], attempt["outcome"], attempt["why"], file=sys.stderr)
    return {
        "replayed": f"{live} to {end}",
        "new models": f"{retrained['promotions']} of {len(retrained['retrainings'])}",
        "cost, frozen": frozen["cost"],
        "cost, retrained": retrained["cost"],
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--first-days", nargs="+", default=FIRST_DAYS)
    options = arguments.parse_args()
    print_table([measure(date.fromisoformat(first), options) for first in options.first_days])


if __name__ == "__main__":
    main()
