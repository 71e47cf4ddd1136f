# docs/reference/monitoring.md says what to do about each. Every rule names its job, which leaves out shadow scorers.
groups:
  - name: dubio-services
    rules:
      - alert: DubioNoScorer
        expr: absent(dubio_ready{job="dubio-scorer"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No scorer is ready, so nothing is decided from Kafka or recorded.

      - alert: DubioWaiting
        expr: max by (job, part) (dubio_waiting{job=~"dubio-scorer|dubio-serve|dubio-feedback"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} is waiting, in its part "{{ $labels.part }}". Its log says for what.'

      - alert: DubioCrashing
        expr: |
          changes(process_start_time_seconds{job=~"dubio-scorer|dubio-serve|dubio-feedback"}[30m]) >= 3
          or up{job=~"dubio-scorer|dubio-serve"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} keeps restarting, or does not answer."

  - name: dubio-scoring
    rules:
      - alert: DubioNoDecisions
        expr: absent(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve"}[5m]) > 0) and on () dubio_ready{job="dubio-scorer"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Scorers are ready, but have decided nothing for ten minutes.

      # In seconds of work, so that it suits any traffic. During a rebalance two scorers may report a partition.
      - alert: DubioLagging
        expr: |
          sum(max by (partition) (dubio_lag_records{job="dubio-scorer"})) > 100
          > 10 * (sum(rate(dubio_batch_records_sum{job="dubio-scorer"}[2m])) or vector(0))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize }} transactions wait for a scorer, which is over ten seconds of work."

      - alert: DubioSlowDecisions
        expr: histogram_quantile(0.99, sum by (le) (rate(dubio_decision_latency_seconds_bucket{job="dubio-scorer"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One decision in a hundred takes {{ $value | humanizeDuration }} or more.

      # Exact repeats are a payment system's retries. Labels get a longer window, for they come in bursts.
      - alert: DubioDeadLetters
        expr: |
          sum by (topic) (rate(dubio_dead_letters_total{job="dubio-scorer", topic="transactions", cause!="duplicate"}[5m]))
            > on () group_left () 0.01 * (sum(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve"}[5m])) or vector(0))
          or sum by (topic) (rate(dubio_dead_letters_total{job="dubio-feedback", topic="labels"}[1h]))
            > on () group_left () 0.01 * (sum(rate(dubio_labels_total{job="dubio-feedback"}[1h])) or vector(0))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the messages on {{ $labels.topic }} become dead letters.

      - alert: DubioBrokenFeed
        expr: max by (input) (dubio_feed_incident{job=~"dubio-scorer|dubio-serve"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The feed's {{ $labels.input }} is broken, and payments are decided without it.

      - alert: DubioOutcomesUnknown
        expr: |
          sum(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve", reason="degraded"}[5m]))
          / sum(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve"}[5m])) > 0.05
          unless on () max(dubio_feed_incident{job=~"dubio-scorer|dubio-serve"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the payments are decided without their profiles' outcomes."

      - alert: DubioOddPayments
        expr: |
          sum by (reason) (rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve", reason=~"incomplete|unfamiliar|future-dated"}[5m]))
          / scalar(sum(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve"}[5m]))) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the payments are {{ $labels.reason }}."

      - alert: DubioDeclineSurge
        expr: |
          sum(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve", route="declined"}[10m]))
            / sum(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve"}[10m]))
          > 3 * (sum(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve", route="declined"}[1d] offset 30m)) or vector(0))
            / sum(rate(dubio_decisions_total{job=~"dubio-scorer|dubio-serve"}[1d] offset 30m))
          and sum(increase(dubio_decisions_total{job=~"dubio-scorer|dubio-serve", route="declined"}[10m])) >= 50
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the payments are declined, over three times the last day's share."

      - alert: DubioModelRefused
        expr: dubio_model_refused{job=~"dubio-scorer|dubio-serve"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} cannot read the announced model."

      - alert: DubioRulesRefused
        expr: dubio_rules_refused{job=~"dubio-scorer|dubio-serve"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} cannot read the announced rules or lists."

  - name: dubio-serving
    rules:
      - alert: DubioRequestsFailing
        expr: |
          (sum(rate(dubio_requests_late_total{job="dubio-serve"}[5m]))
            + (sum(rate(dubio_responses_total{job="dubio-serve", status=~"5.."}[5m])) or vector(0)))
          / sum(rate(dubio_responses_total{job="dubio-serve"}[5m])) > 0.001
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests are answered late, or not at all."

      - alert: DubioRequestsRefused
        expr: |
          sum(rate(dubio_responses_total{job="dubio-serve", status=~"4.."}[5m]))
          / sum(rate(dubio_responses_total{job="dubio-serve"}[5m])) > 0.01
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests have a wrong token or body."

      - alert: DubioShedding
        expr: |
          sum(rate(dubio_requests_shed_total{job="dubio-serve"}[5m]))
          / sum(rate(dubio_responses_total{job="dubio-serve"}[5m])) > 0.01
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests are decided without the model."

      - alert: DubioStandingIn
        expr: max by (server) (avg_over_time(dubio_server_away{job="dubio-serve"}[2m])) > 0.25
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Requests are answered without {{ $labels.server }}.

  - name: dubio-feedback
    rules:
      - alert: DubioRulesTroubled
        expr: dubio_rules_troubled{job="dubio-feedback"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} rules or lists do not work as they are written. `dubio rules list` says why."

      - alert: DubioFeedbackStalled
        expr: absent(time() - dubio_ledger_caught_up_timestamp_seconds{job="dubio-feedback"} < 300)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The feedback service is down, or its ledger has not caught up for ten minutes.

      - alert: DubioOutboxStuck
        expr: dubio_outbox_wait_seconds{job="dubio-feedback"} > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A verdict or final decision has been unsent for {{ $value | humanizeDuration }}.

      - alert: DubioReviewsExpiring
        expr: |
          sum(increase(dubio_final_decisions_total{job="dubio-feedback", by="deadline"}[1h])) >= 20
          > 0.5 * sum(increase(dubio_final_decisions_total{job="dubio-feedback"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most reviews of the last hour were closed by their deadline, and not by an investigator.

      - alert: DubioDrift
        expr: dubio_drift{job="dubio-feedback"} > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The scores have moved from those of training, to a stability index of {{ $value | printf "%.2f" }}.
