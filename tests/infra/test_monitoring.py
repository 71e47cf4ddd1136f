"""The alerts and the dashboard, run by promtool on made-up series with one sample a minute."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

MONITORING = Path(__file__).parents[2] / "infra" / "monitoring"
RULES = [
    rule
    for group in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    for rule in group["rules"]
]
QUERIES = [
    target["expr"].replace("$__rate_interval", "5m")
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    for target in panel.get("targets", [])
]

CALM, END = 25, 65
"""The minutes at which a trouble starts, and at which a test ends."""


def gauge(usual, then=None, minutes=END - CALM):
    troubled = [usual if then is None else then] * minutes
    return [usual] * CALM + troubled + [usual] * (END + 1 - CALM - minutes)


def counter(usual, then=None, minutes=END - CALM):
    """From what it gains in each minute."""
    gains = gauge(usual, then, minutes)
    return [sum(gains[: minute + 1]) for minute in range(len(gains))]


def series(job, instance):
    def named(metric, **labels):
        pairs = ",".join(f'{k}="{v}"' for k, v in {"job": job, "instance": instance, **labels}.items())
        return f"{metric}{{{pairs}}}"

    return named


scorer, other, replica, feedback = (
    series("dubio-scorer", "a"),
    series("dubio-scorer", "b"),
    series("dubio-serve", "d"),
    series("dubio-feedback", "c"),
)
APPROVED = scorer("dubio_decisions_total", route="approved", reason="certain")
DECLINED = scorer("dubio_decisions_total", route="declined", reason="certain")
UNCERTAIN = scorer("dubio_decisions_total", route="review", reason="uncertain")
INCOMPLETE = scorer("dubio_decisions_total", route="review", reason="incomplete")
INCIDENT = scorer("dubio_feed_incident", input="amount")
MALFORMED = scorer("dubio_dead_letters_total", topic="transactions", cause="malformed")
BAD_LABELS = feedback("dubio_dead_letters_total", topic="labels", cause="invalid")
LAG = scorer("dubio_lag_records", partition=0)
PROMPT = scorer("dubio_decision_latency_seconds_bucket", le="0.5")
STARTED = scorer("process_start_time_seconds")
CAUGHT_UP = feedback("dubio_ledger_caught_up_timestamp_seconds")
VERDICTS = feedback("dubio_final_decisions_total", by="investigator")
DEADLINES = feedback("dubio_final_decisions_total", by="deadline")
RECORDS = scorer("dubio_batch_records_sum")
ANSWERED, LATE = replica("dubio_responses_total", status="200"), replica("dubio_requests_late_total")
SHED, AWAY = replica("dubio_requests_shed_total"), replica("dubio_server_away", server="redis")

HEALTHY = {
    ANSWERED: counter(6000),
    LATE: counter(1),
    SHED: counter(1),
    AWAY: gauge(0),
    replica("dubio_spooled_records"): gauge(0),
    replica("dubio_request_seconds_bucket", le="0.01"): counter(5990),
    replica("dubio_request_seconds_bucket", le="+Inf"): counter(6000),
    # 100 payments a second.
    APPROVED: counter(5900),
    DECLINED: counter(30),
    UNCERTAIN: counter(69),
    INCOMPLETE: counter(1),
    MALFORMED: counter(1),
    LAG: gauge(20),
    PROMPT: counter(5990),
    scorer("dubio_decision_latency_seconds_bucket", le="5.0"): counter(6000),
    scorer("dubio_decision_latency_seconds_bucket", le="+Inf"): counter(6000),
    scorer("dubio_batch_records_bucket", le="10.0"): counter(600),
    scorer("dubio_batch_records_bucket", le="+Inf"): counter(600),
    RECORDS: counter(6000),
    scorer("dubio_batch_records_count"): counter(600),
    scorer("dubio_answers_total", by="student"): counter(5400),
    scorer("dubio_answers_total", by="ensemble"): counter(600),
    scorer("dubio_passes_total"): counter(12_000),
    scorer("dubio_exact_sample_total"): counter(6),
    scorer("dubio_exact_disagreements_total"): counter(0),
    scorer("dubio_miskeyed_total", key="none"): counter(0),
    scorer("dubio_model_info", model_version="5c1f", policy_version="entropy"): gauge(1),
    scorer("dubio_model_refused"): gauge(0),
    scorer("dubio_rules_refused"): gauge(0),
    feedback("dubio_rules_troubled"): gauge(0),
    scorer("dubio_ready"): gauge(1),
    scorer("dubio_waiting", part="scoring"): gauge(0),
    scorer("up"): gauge(1),
    scorer("process_cpu_seconds_total"): counter(30),
    scorer("process_resident_memory_bytes"): gauge(500_000_000),
    STARTED: gauge(0),
    BAD_LABELS: counter(0),
    CAUGHT_UP: [60 * minute for minute in range(END + 1)],
    VERDICTS: counter(60),
    DEADLINES: counter(10),
    feedback("dubio_ready"): gauge(1),
    feedback("dubio_waiting", part="cases"): gauge(0),
    feedback("dubio_review_backlog"): gauge(200),
    feedback("dubio_outbox_wait_seconds"): gauge(1),
    feedback("dubio_labels_total", source="investigator"): counter(60),
    feedback("dubio_label_delay_seconds", quantile="0.5"): gauge(600_000),
    feedback("dubio_drift"): gauge(0.02),
}


def gone(job, minutes=END - CALM):
    """All its series end, as when its last pod does."""
    return {
        name: [*values[:CALM], "stale", *["_"] * (minutes - 1), *values[CALM + minutes :]]
        for name, values in HEALTHY.items()
        if job in name
    }


IDLE = {
    RECORDS: counter(6000, 0),
    APPROVED: counter(5900, 0),
    DECLINED: counter(30, 0),
    UNCERTAIN: counter(69, 0),
    INCOMPLETE: counter(1, 0),
    MALFORMED: counter(1, 0),
}
UNSTARTED = {name: ["_"] for name in IDLE}

TROUBLES = {
    "every scorer is gone": (gone("dubio-scorer"), "DubioNoScorer"),
    "the scorer waits for Redis": (
        IDLE | {scorer("dubio_ready"): gauge(1, 0), scorer("dubio_waiting", part="scoring"): gauge(0, 1)},
        "DubioNoScorer DubioWaiting",
    ),
    "the cases wait for the database": (
        {feedback("dubio_waiting", part="cases"): gauge(0, 1)},
        "DubioWaiting",
    ),
    "a scorer restarts each minute": ({STARTED: counter(0, 60)}, "DubioCrashing"),
    "one of two scorers does not answer": ({other("up"): gauge(1, 0)}, "DubioCrashing"),
    "the payments stop": (IDLE, "DubioNoDecisions"),
    "lag of twenty seconds": ({LAG: gauge(20, 2000)}, "DubioLagging"),
    "a scorer has never decided what waits": (UNSTARTED | {LAG: gauge(500)}, "DubioLagging DubioNoDecisions"),
    "one decision in twenty is slow": ({PROMPT: counter(5990, 5700)}, "DubioSlowDecisions"),
    "2% are malformed": ({MALFORMED: counter(1, 120)}, "DubioDeadLetters"),
    "all are malformed": (UNSTARTED | {MALFORMED: counter(120)}, "DubioDeadLetters DubioNoDecisions"),
    "one file of labels is unreadable": ({BAD_LABELS: counter(0, 500, minutes=1)}, "DubioDeadLetters"),
    "a tenth are incomplete": ({INCOMPLETE: counter(1, 600)}, "DubioOddPayments"),
    "no labels are known": (
        {INCOMPLETE.replace("incomplete", "degraded"): counter(1, 600)},
        "DubioOutcomesUnknown",
    ),
    "the amounts are in cents": ({INCIDENT: ["_"] * CALM + [1] * (END - CALM)}, "DubioBrokenFeed"),
    "five times the declines": ({DECLINED: counter(30, 150)}, "DubioDeclineSurge"),
    "many declines after none": ({DECLINED: ["_"] * CALM + counter(150)}, "DubioDeclineSurge"),
    "a damaged model": ({scorer("dubio_model_refused"): gauge(0, 1)}, "DubioModelRefused"),
    "a damaged list": ({scorer("dubio_rules_refused"): gauge(0, 1)}, "DubioRulesRefused"),
    "a rule's feature is gone": ({feedback("dubio_rules_troubled"): gauge(0, 1)}, "DubioRulesTroubled"),
    "the feedback service is gone": (gone("dubio-feedback"), "DubioFeedbackStalled"),
    "the ledger stands still": ({CAUGHT_UP: counter(60, 0)}, "DubioFeedbackStalled"),
    "verdicts are not sent": ({feedback("dubio_outbox_wait_seconds"): gauge(1, 300)}, "DubioOutboxStuck"),
    "the investigators stop": (
        {VERDICTS: counter(60, 0), DEADLINES: counter(10, 70)},
        "DubioReviewsExpiring",
    ),
    "one request in a hundred is late": ({LATE: counter(1, 60)}, "DubioRequestsFailing"),
    "a replica is overloaded": (
        {SHED: counter(1, 2000), ANSWERED.replace("200", "503"): counter(0, 60)},
        "DubioRequestsFailing DubioShedding",
    ),
    "a token has expired": ({ANSWERED.replace("200", "401"): counter(0, 3000)}, "DubioRequestsRefused"),
    "a replica cannot reach Redis": ({AWAY: gauge(0, 1)}, "DubioStandingIn"),
    "a replica declines many": ({DECLINED.replace("scorer", "serve"): counter(0, 150)}, "DubioDeclineSurge"),
    "the scores shift": ({feedback("dubio_drift"): gauge(0.02, 0.3)}, "DubioDrift"),
}

HARMLESS = {
    "a usual day": {},
    "all payments come over HTTP": {name: ["_"] for name in (APPROVED, DECLINED, UNCERTAIN, INCOMPLETE)}
    | {APPROVED.replace("scorer", "serve"): counter(6000), LAG: gauge(200)},
    "a minute of late answers without Redis": {
        LATE: counter(1, 600, minutes=1),
        AWAY: gauge(0, 1, minutes=1),
    },
    "an incident of a minute": {INCIDENT: ["_"] * CALM + [1, "stale"]},
    "the only scorer restarts once": gone("dubio-scorer", 1) | {STARTED: gauge(0, 60 * CALM, END + 1 - CALM)},
    "the feedback service is away for five minutes": gone("dubio-feedback", 5),
    "one of two scorers is unready": {other("dubio_ready"): gauge(1, 0)},
    "a wait of a minute": {scorer("dubio_waiting", part="scoring"): gauge(0, 1, minutes=1)},
    "a burst that is worked off": {LAG: gauge(20, 50_000, minutes=3), PROMPT: counter(5990, 0, minutes=3)},
    "a large lag that is five seconds of work": {LAG: gauge(20, 500_000), RECORDS: counter(6000, 6_000_000)},
    "two scorers report one partition": {
        LAG: gauge(700),
        other("dubio_lag_records", partition=0): gauge(700),
    },
    "retries": {scorer("dubio_dead_letters_total", topic="transactions", cause="duplicate"): counter(600)},
    "one unreadable label": {BAD_LABELS: counter(0, 1, minutes=1)},
    "many reviews of uncertain payments": {UNCERTAIN: counter(69, 600)},
    "five times the traffic": {APPROVED: counter(5900, 29_500), DECLINED: counter(30, 150)},
    "a few declines after none": {DECLINED: counter(0, 2)},
    "a model that the shared folder shows late": {scorer("dubio_model_refused"): gauge(0, 1, minutes=2)},
    "a few reviews expire at night": {VERDICTS: counter(0), DEADLINES: counter(0, 1, minutes=10)},
    "drift is unknown": {feedback("dubio_drift"): gauge("NaN")},
    "a shadow in every trouble": {
        name.replace("dubio-scorer", "dubio-shadow"): values
        for changes, _ in TROUBLES.values()
        for name, values in changes.items()
        if "dubio-scorer" in name
    },
}


@pytest.fixture
def promtool(tmp_path):
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No promtool. `make test` installs it.")

    def run(*arguments):
        done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture
def expect(promtool, tmp_path):
    """That at the end of the healthy series with these changes, each query gives 1 for just these labels."""

    def check(changes, answers):
        test = {
            "interval": "1m",
            "input_series": [
                {"series": name, "values": " ".join(map(str, values))}
                for name, values in (HEALTHY | changes).items()
            ],
            "promql_expr_test": [
                {
                    "expr": query,
                    "eval_time": f"{END}m",
                    "exp_samples": [{"labels": s, "value": 1} for s in sets],
                }
                for query, sets in answers.items()
            ],
        }
        file = {"rule_files": [str(MONITORING / "alerts.yaml")], "evaluation_interval": "1m", "tests": [test]}
        (tmp_path / "test.json").write_text(json.dumps(file))
        promtool("test", "rules", "test.json")

    return check


EVER_FIRED = f'group by (alertname) (count_over_time(ALERTS{{alertstate="firing"}}[{END}m]))'


def test_prometheus_accepts_its_settings_and_rules(promtool):
    promtool("check", "config", str(MONITORING / "prometheus.yaml"))


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_trouble_fires_its_alerts_and_no_others(expect, trouble):
    changes, alerts = TROUBLES[trouble]
    expect(changes, {EVER_FIRED: [f'{{alertname="{alert}"}}' for alert in alerts.split()]})


@pytest.mark.parametrize("event", HARMLESS)
def test_what_is_harmless_wakes_nobody(expect, event):
    expect(HARMLESS[event], {EVER_FIRED: []})


def test_every_alert_has_a_trouble_that_fires_it():
    assert {rule["alert"] for rule in RULES} == {
        name for _, names in TROUBLES.values() for name in names.split()
    }


def test_every_query_of_the_dashboard_has_an_answer(expect):
    expect({}, {f"group({query})": ["{}"] for query in QUERIES})


def test_every_metric_and_label_is_one_that_the_services_export():
    from prometheus_client import REGISTRY

    import dubio.feedback.service
    import dubio.serving.metrics
    import dubio.stream.rollout.hot_swap
    import dubio.stream.scorer  # noqa: F401

    # The public interface shows no labels of a metric that has not counted yet.
    exported = {
        name: {"job", "instance", "le", *getattr(collector, "_labelnames", ())}
        for name, collector in REGISTRY._names_to_collectors.items()
    }
    text = "\n".join([*(rule["expr"] for rule in RULES), *QUERIES, *HEALTHY])
    named = re.findall(r"(dubio_\w+)(?:\{(.*?)\})?", text)
    assert len(named) > len(QUERIES)
    for metric, selector in named:
        assert set(re.findall(r'(\w+)[=!]~?=?"', selector)) <= exported[metric], metric
