"""`dubio backfill`"""

from ..offline.options import EVERYTHING, Selection
from .history import AsModel, AsModelDelay, Files, contract_in, read_to_send
from .options import LOCAL, Json, Servers
from .output import progress_bars, report


def backfill(
    history: Files,
    /,
    *,
    label_delay: AsModelDelay = None,
    model: AsModel = None,
    reading: Selection = EVERYTHING,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Start the features and the ledger with history and its labels, before going live.

    The rows get no decision. Sent again with more columns, they add those to the ledger and count only once,
    if the ledger is in --home or they are sent within the hour.

    Example: `dubio backfill 2026.csv --until 2026-04-01`
    """
    import numpy as np

    from ..feedback.ledger.ledger import Ledger
    from ..feedback.updaters.outcomes import backfill_outcomes
    from ..infra.kafka.topics import Topic, require_topics
    from ..models.data.profiles import usual_statistics
    from ..offline.publishing import as_supplements, in_time_order, label_events, publish, transaction_events
    from ..stream.profiles.engine import Profiles
    from ..stream.rollout.announcements import announced_erasures
    from ..stream.state.shards import open_store

    period, delay = read_to_send(history, reading, model, label_delay, servers, others=True)
    require_topics(servers, Topic.TRANSACTIONS, Topic.LABELS, Topic.MODELS)
    erased = announced_erasures(servers).cover(period.history.transactions)
    past, rows = period.history[~erased], period.rows[~erased[period.start :]]
    contract = contract_in(model)
    statistics = contract.profiled if contract else usual_statistics(rows.roles)
    if outcomes := Profiles(statistics, delay).outcomes:
        store = open_store(servers)
        for one in outcomes:
            backfill_outcomes(
                store, one, one.count(past.transactions, past.labels, past.label_times, merged=True)
            )
    known = Ledger(servers.ledger).holds(
        rows.transactions.ids, rows.transactions.times, rows.transactions.cards
    )
    events = in_time_order(
        as_supplements(transaction_events(rows.transactions, rows.roles, backfill=True), known),
        label_events(rows, delay, backfill=True),
    )
    with progress_bars() as progress:
        sent = publish(
            servers, events, len(rows) + int(np.isfinite(rows.labels).sum()), progress, rows.card_numbers
        )

    result = {"transactions": sent[Topic.TRANSACTIONS], "labels": sent[Topic.LABELS]}
    sentence = "Sent {transactions:,} transactions and {labels:,} labels. The scorer takes them in first."
    if known.any():
        result["supplements"] = int(known.sum())
        sentence += " The ledger already has {supplements:,} of them, which only add their new columns."
    if left_out := len(period.rows) - len(rows):
        result["erased"] = left_out
        sentence += " It left out {erased:,} that have been erased."
    report(result, sentence.format_map(result), as_json)
