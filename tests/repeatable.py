"""Models that decide alike however partitions are read, and plain readers of the tables that span those."""

import struct
from collections import defaultdict
from dataclasses import replace

from dubio.infra.redis import connect, tags_of
from dubio.models.data.profiles import MERCHANT, OF_CARDS, Statistic
from dubio.models.storage import save_bundle
from dubio.offline.training import contract_of, train

DAY = 86_400_000
MONTHLY_COUNT = Statistic(MERCHANT, "count", "30d")


def train_repeatable(period, recipe, folder, outcomes=(), unread=(MONTHLY_COUNT,), currency=None):
    """It reads only cards and these `outcomes`. The `unread` statistics are kept for it all the same."""
    contract, read = contract_of(period.history, currency), (*OF_CARDS, *outcomes)
    keys = {one.entity[0] for one in unread} & set(contract.schema.categorical)
    contract = replace(contract.declaring(read), roles=replace(contract.roles, keys=tuple(sorted(keys))))
    save_bundle(train(period, replace(contract, statistics=(*read, *unread)), recipe)[0], folder)
    return folder


def table(settings, name):
    """In its name, a question mark stands for any character."""
    found = {}
    for tag in tags_of(settings):
        start = f"{settings.prefix}dubio:1:" + (tag and f"{{{tag}}}:") + f"{name}:"
        with connect(settings, tag=tag) as redis:
            keys = redis.keys(f"{start}*")
            found |= {
                key.decode()[len(start) :]: value
                for key, value in zip(keys, keys and redis.mget(keys), strict=True)
            }
    return found


def daily_totals(payments):
    """Of (value, time, amount): by value and day, the payments and their amount in thousandths."""
    counted = ((value, time, amount) for value, time, amount in payments if value and amount >= 0)
    return _summed((value, time // DAY, 1, round(amount * 1000)) for value, time, amount in counted)


def stored_totals(traffic):
    """The same, of a table of traffic."""
    return _summed(
        (value, first * 1000 // DAY, count, total)
        for value, cells in traffic.items()
        for first, _, count, _, total, _, _ in struct.iter_unpack("<4I3q", cells)
    )


def _summed(parts):
    sums = defaultdict(lambda: (0, 0))
    for value, day, count, total in parts:
        sums[value, day] = sums[value, day][0] + count, sums[value, day][1] + total
    return dict(sums)
