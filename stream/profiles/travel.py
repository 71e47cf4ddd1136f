"""Distance and speed from the last payment that had coordinates. A value's state is that one place."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Floats
from ...clock import HOUR, MINUTE, SECOND
from ...models.data.profiles import Statistic
from ..sent import numbers_of
from .entities import keys_of
from .packing import Arrived, Cells, Changes, Records, changes, places_from_the_end, unpack
from .profile import Payments, State, TrafficProfile, table_name

PLACE = np.dtype([("time", "<i8"), ("latitude", "<f4"), ("longitude", "<f4")])
EARTH_RADIUS = 6371.0088
"""The mean, in km."""
SHORTEST_TRIP = MINUTE
"""Keeps the speed finite between two payments of one moment."""


class Travel(TrafficProfile):
    """How far and how fast one entity has moved, by one pair of coordinates."""

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        super().__init__(statistics)
        self._of = statistics[0].of
        self.name = table_name("travel", self.entity, self._of)

    def follow(self, payments: Payments, state: State) -> tuple[list[Floats], Changes]:
        batch = payments.batch
        keys, owners = keys_of(batch, self.entity)
        places = np.empty(len(batch), PLACE)
        places["time"] = batch.times
        places["latitude"], places["longitude"] = north, east = [numbers_of(batch, name) for name in self._of]
        # Feeds write 0, 0 for a place that they do not know.
        is_place = (np.abs(north) <= 90) & (np.abs(east) <= 360) & ((north != 0) | (east != 0))
        rows = np.flatnonzero(is_place & (owners >= 0))

        stored = unpack(state.get(self.name, {}), keys, PLACE)
        line = stored.followed_by(Cells(owners[rows], places[rows]))
        row_of = np.concatenate([np.full(len(stored.owners), -1), rows])
        order = line.owners.argsort(kind="stable")
        line, row_of = line.take(order), row_of[order]
        counted = (row_of < 0) | payments.counted[row_of]
        last = np.append(-1, np.maximum.accumulate(np.where(counted, np.arange(len(order)), -1)))[:-1]
        gaps = np.abs(line.records["time"] - line.records["time"][last])
        moved = (row_of >= 0) & (last >= 0) & (line.owners[last] == line.owners)
        moved &= gaps <= self.statistics[0].seconds * SECOND

        measures = dict(zip(("km_from_last", "kmh_from_last"), np.full((2, len(batch)), np.nan), strict=True))
        kilometres = _haversine(line.records[moved], line.records[last[moved]])
        measures["km_from_last"][row_of[moved]] = kilometres
        measures["kmh_from_last"][row_of[moved]] = kilometres * HOUR / gaps[moved].clip(min=SHORTEST_TRIP)

        arrived = line.take(is_new := counted & (row_of >= 0))
        latest = arrived.take(places_from_the_end(arrived.owners) == 0)
        features = [measures[one.measure] for one in self.statistics]
        return features, changes(
            Arrived(keys, row_of[is_new], arrived), stored, stored.take(rows[:0]), latest
        )


def _haversine(here: Records, there: Records) -> Floats:
    (north, east), (their_north, their_east) = (
        np.radians([places["latitude"], places["longitude"]], dtype=float) for places in (here, there)
    )
    across = np.cos(north) * np.cos(their_north) * np.sin((east - their_east) / 2) ** 2
    half_chord = np.sqrt(np.sin((north - their_north) / 2) ** 2 + across)
    kilometres: Floats = 2 * EARTH_RADIUS * np.arcsin(half_chord.clip(max=1))
    return kilometres
