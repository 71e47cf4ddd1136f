"""`make chaos`: all services on real servers and under load, a seeded schedule of faults, and the checker."""

import argparse
import gc
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.tables import print_tables
from dubio.infra.runtime import spin_briefly

spin_briefly()

from tests.chaos import authorisations, checker, faults, traffic  # noqa: E402
from tests.chaos.cluster import Stores, running_cluster  # noqa: E402
from tests.chaos.disks import SizeLimit, SmallDisk  # noqa: E402
from tests.chaos.rigged import SABOTAGES  # noqa: E402
from tests.chaos.stage import Stage, undisturbed  # noqa: E402

FOLDER = Path("build/chaos").absolute()
TAKEOVER = 15
"""Seconds within which a killed scorer's partitions must be served again."""


def tell(recoveries, sent):
    name, decided, ready = recoveries[-1]
    print(
        f"{len(recoveries):4} {sent:9,} sent  {name}: {decided:.1f} s, ready {ready:.1f} s", file=sys.stderr
    )


def recovery_table(recoveries):
    by_fault = defaultdict(list)
    for recovery in recoveries:
        by_fault[recovery.fault].append(recovery)
    for name in filter(by_fault.__contains__, faults.FAULTS):
        _, decided, ready = zip(*by_fault[name], strict=True)
        spans = (f"{median(seconds):.1f} ({max(seconds):.1f})" for seconds in (decided, ready))
        yield dict(
            zip(
                ("fault", "times", "decisions flow", "all are ready"), (name, len(ready), *spans), strict=True
            )
        )


def through_kafka(model, options):
    """What the checker finds, and what else has failed."""
    with running_cluster(FOLDER / "kafka-act", stores=options.stores) as cluster:
        messages = traffic.messages(options.transactions, options.seed)
        gc.freeze()
        disk = SmallDisk if options.mount else SizeLimit
        stage = Stage(
            cluster,
            FOLDER / "disturbed",
            model,
            options.seed,
            disk=disk,
            sabotage=options.sabotage,
            review_window="30s",
        )
        schedule = faults.schedule(options.faults, options.seed, options.only, options.stores)
        recoveries = stage.endure(messages, schedule, tell)
        print_tables({"seconds to recover: median (worst)": list(recovery_table(recoveries))})
        findings = checker.check(
            stage.settings, undisturbed(cluster.settings, model, messages), stage.verdicts
        )
    return findings, [
        one for one in recoveries if one.fault.startswith("scorer killed") and one.decided > TAKEOVER
    ]


def over_http(model, options):
    payments = traffic.valid_payments(30_000, options.seed)
    with running_cluster(FOLDER / "http-act", authorisations.ELSEWHERE, options.stores) as cluster:
        act = authorisations.Act(cluster, FOLDER / "served", model, options.sabotage)
        to_living, calls = act.endure(payments, options.rounds)
        print_tables({"requests to a live replica": list(authorisations.by_fault(to_living, act.periods))})
        share = sum(map(authorisations.is_in_time, to_living)) / len(to_living)
        late = [f"only {share:.3%} of the requests were answered in time"] * (share < authorisations.PROMISED)
        return authorisations.check(act.settings, calls), late


ACTS = {"kafka": through_kafka, "http": over_http}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--transactions", type=int, default=1_100_000)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the faults whose names match this")
    parser.add_argument("--acts", nargs="+", choices=ACTS, default=list(ACTS))
    parser.add_argument("--rounds", type=int, default=2, help="of the faults under HTTP requests")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--sabotage", choices=SABOTAGES, default="none", help="switch this off, to see it fail"
    )
    parser.add_argument("--mount", action="store_true", help="fill a real file system, under `unshare -rm`")
    parser.add_argument("--redis", choices=["single", "sentinel", "cluster"], default="single")
    parser.add_argument("--storage", choices=["folder", "s3"], default="folder")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    options = parser.parse_args()
    options.stores = Stores(options.redis, options.storage, options.database)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)

    model, findings, failures = traffic.card_model(FOLDER), {}, []
    for name in options.acts:
        found, failed = ACTS[name](model, options)
        findings, failures = findings | found, failures + failed

    kinds = "owed", "lost", "doubled", "wrong"
    rows = [{"": thing} | {kind: counts.get(kind) for kind in kinds} for thing, counts in findings.items()]
    print_tables({"what the checker found": rows})
    if failures := [*checker.breaches(findings).items(), *failures]:
        sys.exit(f"The promise is broken: {failures}. The logs are in {FOLDER}.")


if __name__ == "__main__":
    main()
