"""`dubio produce`"""

from ..offline.options import EVERYTHING, Selection
from .history import AsModel, AsModelDelay, Files, read_to_send
from .options import LOCAL, Json, Positive, Servers
from .output import progress_bars, report


def produce(
    history: Files,
    /,
    *,
    rate: Positive | None = None,
    speed: Positive | None = None,
    with_labels: bool = False,
    label_delay: AsModelDelay = None,
    model: AsModel = None,
    reading: Selection = EVERYTHING,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Send a history to Kafka in time order, to be decided. It goes at full speed unless paced.

    Example: `dubio produce 2026.csv --from 2026-04-01 --rate 500`

    Parameters
    ----------
    rate
        Transactions a second.
    speed
        A multiple of the history's own pace: 3600 plays an hour in a second.
    with_labels
        Send the labels too, each at its stated time, or else one label delay after its transaction.
    """
    import numpy as np

    from ..infra.kafka.topics import Topic, require_topics
    from ..offline.publishing import in_time_order, label_events, paced, publish, transaction_events

    period, delay = read_to_send(history, reading, model, label_delay, servers)
    rows = period.rows
    require_topics(servers, Topic.TRANSACTIONS, Topic.LABELS)
    labelled = rows if with_labels else rows[:0]
    events = in_time_order(transaction_events(rows.transactions, rows.roles), label_events(labelled, delay))
    total = len(rows) + int(np.isfinite(labelled.labels).sum())
    with progress_bars() as progress:
        sent = publish(servers, paced(events, rate=rate, speed=speed), total, progress, rows.card_numbers)

    result = {"transactions": sent[Topic.TRANSACTIONS], "labels": sent[Topic.LABELS]}
    report(result, "Sent {transactions:,} transactions and {labels:,} labels.".format_map(result), as_json)
