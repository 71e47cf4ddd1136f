"""Diagnosing why Kafka cannot be reached, from librdkafka's error reports."""

import re
from collections.abc import Sequence

_LOGIN = "sasl.username, sasl.mechanism and the password (--kafka-password-file or DUBIO_KAFKA_PASSWORD)"
_REFUSALS = {
    r"certificate verify failed": (
        "shows a certificate that is not trusted, or is for another host name",
        "Name its authority with --kafka ssl.ca.location=FILE, and the broker as the certificate does.",
    ),
    r"alert (bad certificate|certificate|unknown ca)": (
        "refuses this client's certificate",
        "Check ssl.certificate.location and ssl.key.location.",
    ),
    r"Unsupported SASL mechanism": (
        "refuses the SASL mechanism",
        "Set sasl.mechanism to one that it offers.",
    ),
    r"Authentication failed|invalid credentials": ("refuses the user name or password", f"Check {_LOGIN}."),
}
_UNREACHED = r"Connect to .* failed|Failed to (resolve|connect)"


def is_refusal(reports: Sequence[str]) -> bool:
    """Whether the broker has said no, so that waiting longer is of no use."""
    return any(_first(pattern, reports) for pattern in _REFUSALS)


def explanation(bootstrap: str, reports: Sequence[str]) -> str:
    """An error message with a remedy. `reports` are in the order of their coming, and not empty."""
    for pattern, (fault, remedy) in _REFUSALS.items():
        if report := _first(pattern, reports):
            return f"Kafka at {bootstrap} {fault} ({_brief(report)}). {remedy}"
    if report := _first(_UNREACHED, reports):
        remedy = "Start one with `dubio up`, or name yours with --bootstrap."
    else:  # a listener hangs up on another protocol without a word
        remedy = (
            "Check that --bootstrap names a Kafka listener, and that security.protocol is that listener's."
        )
    report = report or _first(r"^(?!.*brokers are down)", reports) or reports[0]
    return f"Kafka does not answer at {bootstrap} ({_brief(report)}). {remedy}"


def _first(pattern: str, reports: Sequence[str]) -> str | None:
    return next((report for report in reports if re.search(pattern, report)), None)


def _brief(report: str) -> str:
    """Without the broker's name before it and the timing after it."""
    return re.sub(r"^\S+/(bootstrap|\d+): | \(after \d+ms in state .*", "", report).strip()
