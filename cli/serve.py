"""`dubio serve`"""

import logging
import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ..errors import InputError
from ..infra.runtime import collect_seldom, one_thread, switch_quickly
from .deciding import deciding
from .options import (
    ANY_HARDWARE,
    LOCAL,
    UNMONITORED,
    Exact,
    HardwareOptions,
    Json,
    MonitoringOptions,
    Port,
    Servers,
)
from .output import report
from .policy import USUAL_POLICY, PolicyOptions
from .rule_options import Rules
from .stopping import stop_signal

_log = logging.getLogger(__name__)


def serve(
    model: Path | None = None,
    /,
    *,
    port: Port = 8500,
    host: str = "127.0.0.1",
    tls_certificate: Path | None = None,
    tls_key: Path | None = None,
    deadline: str = "100ms",
    fallback_limit: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None,
    review_window: str = "4h",
    exact: Exact = False,
    rules: Rules = None,
    servers: Servers = LOCAL,
    routing: PolicyOptions = USUAL_POLICY,
    hardware: HardwareOptions = ANY_HARDWARE,
    monitoring: MonitoringOptions = UNMONITORED,
    as_json: Json = False,
) -> None:
    """Decide each payment within its HTTP request, until stopped. Several may run side by side.

    A scorer records the answers. Callers need a token from `dubio token create NAME --role payments`.

    Example: `dubio serve model --port 8500`

    Parameters
    ----------
    model
        The folder of the model to run until another is announced, as the feedback service does.
    port
        To listen on.
    host
        The interface to listen on. Beyond this machine, use TLS or a proxy that has it.
    tls_certificate
        A PEM file with the certificate and its chain.
    tls_key
        A PEM file with its key.
    deadline
        How long an answer may take, such as 100ms or 1s, unless a request has the header Dubio-Deadline-Ms.
    fallback_limit
        When there is no time for the model and no rule decides, the largest amount to approve. Unless given,
        the amount that 95% of the model's payments stay within.
    review_window
        How long investigators have: a review's `review_by` is this long after its decision.
    """
    stop = stop_signal()
    one_thread()
    monitoring.start(servers, "scoring", None)

    from ..infra.http import Site
    from ..offline.reading import parse_duration
    from ..serving.service import Terms, serving
    from ..stream.fallback import Fallback

    site = Site(host=host, port=port, certificate=tls_certificate, key=tls_key)
    terms = Terms(
        deadline=_milliseconds(deadline),
        fallback=Fallback(fallback_limit),
        review_window=parse_duration(review_window),
    )
    if site.is_exposed:
        _log.warning(
            "Tokens and payments cross the network unencrypted. Give --tls-certificate and --tls-key."
        )
    started = deciding(model, servers, routing, rules, hardware.choose(), stop, exact=exact)
    with started as (decider, rates):
        if decider:
            collect_seldom()
            switch_quickly()
            with serving(servers, decider, site, terms, rates) as (url, server):
                report({"url": url}, f"Deciding at {url}/v1/decisions", as_json)
                while not server.done() and not stop.is_set():
                    stop.wait(0.1)


def _milliseconds(deadline: str) -> int:
    """
    >>> [_milliseconds(text) for text in ("100", "100 ms", "1.5s")]
    [100, 100, 1500]
    """
    from ..serving.openapi import LONGEST_DEADLINE, SHORTEST_DEADLINE

    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|s)?", deadline.strip().lower())
    milliseconds = round(float(found[1]) * (1000 if found[2] == "s" else 1)) if found else 0
    if not SHORTEST_DEADLINE <= milliseconds <= LONGEST_DEADLINE:
        raise InputError(
            f'--deadline is from {SHORTEST_DEADLINE}ms to 60s, such as 100ms; "{deadline}" is not.'
        )
    return milliseconds
