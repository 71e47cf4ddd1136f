"""How many of some payments are frauds and how many genuine, weighed for labels that are late or missing."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from ...arrays import Floats, Ints
from ...clock import LATEST
from ...stream.batches import TIME
from ..labels.delays import Delays
from ..labels.weights import complaint_delays, weigh
from ..ledger.ledger import Ledger
from ..ledger.scan import Chunk

MOST_FRAUDS = 200_000
"""The latest labels of fraud that are followed."""

PAYMENT = pa.schema(
    {"entry": pa.int64(), "transaction_id": pa.string(), "timestamp": TIME}
    | {"amount": pa.float64(), "backfill": pa.bool_()}
)
_DECISION = pa.schema(
    dict.fromkeys(["route", "action", "policy_action"], pa.string()) | {"review_chance": pa.float32()}
)
_CHALLENGE = pa.schema(
    {"rule": pa.string(), "policy_version": pa.string(), "fraud_probability": pa.float64()}
)
WEIGHED = pa.schema([*PAYMENT, *_DECISION, *_CHALLENGE])
"""What it takes to weigh a payment's label."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def to_weigh(chunk: Chunk, rows: Ints) -> pa.Table:
    """The columns `WEIGHED` of these rows. Those of challenges are read only if there is one."""
    table = chunk.take(rows, pa.schema([*PAYMENT, *_DECISION]))
    if pc.any(pc.equal(table["action"], "challenge")).as_py():
        return chunk.take(rows, WEIGHED)
    return pa.concat_tables([WEIGHED.empty_table(), table], promote_options="default")


class Tally(Struct, frozen=True, kw_only=True):
    """Some payments. `frauds`, `genuine` and `unknown` are estimates, which add up to `payments`."""

    payments: int = 0
    amount: float = 0
    """Their sum, without refunds."""
    labelled_frauds: int = 0
    labelled_genuine: int = 0
    frauds: float = 0
    """The labelled ones, where an audited decline also stands for those that were not audited."""
    fraud_amount: float = 0
    genuine: float = 0
    """Likewise, and an approval without a complaint counts by the share of complaints that are due."""
    genuine_amount: float = 0
    unknown: float = 0
    """Too young to tell, or stopped without an audit."""
    precision: float | None = None
    """The share of frauds among the known ones. None while nothing could have shown a payment genuine."""

    @classmethod
    def of(cls, weighed: pd.DataFrame, payments: int, amount: float) -> Self:
        """From `Evidence.weighed` rows, which may be a sample of the payments."""
        weights, is_fraud = _weights(weighed)
        weights *= min(1, payments / max(weights.sum(), 1))
        money = weights * weighed.amount.clip(lower=0).to_numpy()
        frauds, genuine = float(weights @ is_fraud), float(weights @ (1 - is_fraud))
        # Complaints alone only ever say fraud.
        can_tell = weighed.label.notna().all() or (weighed.source == "investigator").any()
        can_tell |= weighed.weight[weighed.label != 1].sum() >= 1
        return cls(
            payments=payments,
            amount=round(amount, 2),
            labelled_frauds=int(weighed.stands_for[weighed.label == 1].sum()),
            labelled_genuine=int(weighed.stands_for[weighed.label == 0].sum()),
            frauds=round(frauds, 1),
            fraud_amount=round(float(money @ is_fraud), 2),
            genuine=round(genuine, 1),
            genuine_amount=round(float(money @ (1 - is_fraud)), 2),
            unknown=round(max(payments - frauds - genuine, 0), 1),
            precision=frauds / (frauds + genuine) if can_tell and frauds + genuine >= 1 else None,
        )


def _weights(weighed: pd.DataFrame) -> tuple[Floats, Floats]:
    """The number of payments of which each row tells, and the share of frauds among those."""
    weights = (weighed.weight + weighed.contrary).to_numpy(float, copy=True)
    right = np.divide(weighed.weight.to_numpy(float), weights, out=np.ones(len(weights)), where=weights > 0)
    declined, stands_for = weighed.declined.to_numpy(), weighed.stands_for.to_numpy()

    # Audits are few, so their weights can add up to more declines than there were.
    drawn = declined & (weights > stands_for)
    room = stands_for[declined].sum() - weights[declined & ~drawn].sum()
    weights[drawn] *= min(1, room / max(weights[drawn].sum(), 1))

    # Silence is weighed as if fraud were rare, which among a good rule's hits it is not. Each complaint that
    # came early tells of others to come, and so takes as much from the silent payments.
    complained = ((weighed.label == 1) & (weighed.source != "investigator")).to_numpy() & ~declined
    silent = (
        (weighed.label.isna() | weighed.presumed).to_numpy() & ~weighed.is_fraud.to_numpy() & (right == 1)
    )
    early = (stands_for * (1 - weighed.maturity.to_numpy()))[complained & (weighed.maturity > 0)].sum()
    weights[silent] *= 1 - early / max(weights[silent].sum(), early, 1e-9)
    return weights, np.where(weighed.is_fraud, right, 1 - right)


class Sample:
    """Rows of the ledger: all while they are few, and else one in `every`, chosen by their entries."""

    def __init__(self, columns: pa.Schema, most: int) -> None:
        self.rows, self.every, self._most = columns.empty_table(), 1, most

    def add(self, rows: pa.Table) -> None:
        self.rows = pa.concat_tables([self.rows, self._thinned(rows)])
        while len(self.rows) > self._most:
            self.every *= 2
            self.rows = self._thinned(self.rows)

    def _thinned(self, rows: pa.Table) -> pa.Table:
        draws = rows["entry"].to_numpy().astype(np.uint64) * _GOLDEN
        return rows.filter(draws <= np.uint64(2**64 // self.every - 1))


class Evidence:
    """What the labels that have arrived say. They are joined only to the payments that are asked about."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.snapshot = ledger, ledger.snapshot()
        self._all_labels = replace(self.snapshot, at=LATEST)

    def facts(self, rows: pa.Table) -> pd.DataFrame:
        return self.ledger.view_of("facts", rows, self._all_labels)

    def weighed(self, facts: pd.DataFrame, every: int = 1) -> pd.DataFrame:
        """With their weights, which need the facts of rows with the columns `WEIGHED`."""
        facts = facts.assign(stands_for=every)
        is_plain = (facts.label.notna() & ~facts.presumed).all()
        delays, now = Delays(np.empty(0), np.empty(0)) if is_plain else self.delays, self.snapshot.at
        return weigh(facts, delays, now).assign(maturity=delays.arrived(now - facts.time.to_numpy()))

    @cached_property
    def delays(self) -> Delays:
        seen = self.ledger.view_of("delays", self._accused, self.snapshot)
        return complaint_delays(seen.sort_values(["time", "transaction_id", "delay"]))

    @cached_property
    def frauds(self) -> pd.DataFrame:
        """The facts of the payments with a standing label of fraud, by entry."""
        facts = self.facts(self._accused)
        return facts[facts.label == 1].sort_values("entry")

    def find(self, ids: pa.Array) -> pa.Table:
        """The columns `PAYMENT` of the rows with these ids."""
        return (
            self.ledger.find(ids, PAYMENT)
            .select(PAYMENT.names)
            .filter(pc.field("entry") < self.snapshot.rows)
        )

    @cached_property
    def _accused(self) -> pa.Table:
        ids = self.ledger.labels_where(self.snapshot, pc.field("is_fraud"))["transaction_id"][-MOST_FRAUDS:]
        return self.find(pc.utf8_trim_whitespace(ids).combine_chunks())
