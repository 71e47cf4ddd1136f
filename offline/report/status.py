"""Tables of the fraud rate, precision, recall and label delays that are estimated from the ledger."""

from ...feedback.labels.estimates import Status
from ...models.metrics.formats import decimal, percent, whole
from .table import Table


def status_tables(status: Status) -> tuple[Table, Table]:
    found = status.estimates
    estimates = [
        ("Payments decided", whole(found.payments)),
        ("Frauds known", whole(found.reported_frauds)),
        ("Fraud rate, taking silence as genuine", percent(found.naive_fraud_rate)),
        ("Fraud rate, corrected", percent(found.fraud_rate)),
        ("Precision of declining", percent(found.precision)),
        ("Recall of declining", percent(found.recall)),
        (
            f"Fraud in {found.audited_approvals:,} audited approvals",
            percent(found.fraud_in_audited_approvals),
        ),
    ]
    latencies = [
        (
            source,
            whole(its.labels),
            *(decimal(days, 2) for days in (its.median_seen, its.median, its.ninetieth_percentile)),
        )
        for source, its in status.latency.items()
    ]
    return (
        Table("Decisions", ("Measure", "Estimate"), estimates),
        Table(
            "Days until a label",
            ("Source", "Labels", "Median seen", "Median, corrected", "90% within"),
            latencies,
        ),
    )
