-- The views that join `scored` and `labels`. The variables are set by `create_views` in sql.py.

-- Each transaction once, as it was first scored. An earlier release kept the spaces around an id.
CREATE VIEW payments AS
SELECT * REPLACE (trim(transaction_id) AS transaction_id), epoch_ms(timestamp) AS time
FROM scored
WHERE entry IN (SELECT min(entry) FROM scored GROUP BY trim(transaction_id));

-- What each source last said of each payment, unless that was to withdraw its label.
CREATE VIEW statements AS
WITH known AS (
    SELECT labels.*, time, backfill, greatest(epoch_ms(labels.timestamp), time) AS label_time
    FROM (SELECT * REPLACE (trim(transaction_id) AS transaction_id) FROM labels) AS labels
    JOIN payments USING (transaction_id)
    WHERE labels.entry < getvariable('labels_heard')
      AND label_time <= least(getvariable('at'), (time // 86400000 + 1) * 86400000 + getvariable('closing'))
)
SELECT
    transaction_id, source, is_fraud, fraud_type, presumed, time, backfill,
    -- Saying a thing again does not make it later news.
    min(label_time) OVER same AS label_time,
    min(label_time) FILTER (NOT time_assumed) OVER same AS stated_time,
    min(label_time) FILTER (source <> 'authentication') OVER (PARTITION BY transaction_id) AS first_heard
FROM known
WINDOW same AS (PARTITION BY transaction_id, source, is_fraud)
-- A history calls a payment genuine for want of a complaint, so any real label outranks that.
QUALIFY row_number() OVER (PARTITION BY transaction_id, source ORDER BY presumed, timestamp DESC, entry DESC) = 1
    AND is_fraud IS NOT NULL;

-- How long each standing label of a stated time took, and the longest that it could have.
-- Of a backfill without label times only the late labels would show, so none of its payments count.
CREATE VIEW delays AS
SELECT transaction_id, source, is_fraud, time, stated_time - time AS delay, getvariable('at') - time AS age
FROM statements
WHERE stated_time IS NOT NULL AND (NOT backfill OR (
    SELECT avg((stated_time IS NOT NULL)::INT) > 0.5
    FROM statements
    WHERE is_fraud AND label_time <= (SELECT max(time) FROM payments WHERE backfill)
));

-- The statement of each labelled payment's highest-ranking source.
CREATE VIEW standing AS
SELECT
    transaction_id, source, is_fraud, presumed, first_heard,
    min(label_time) FILTER (is_fraud AND source <> 'authentication') OVER payment AS known_at,
    -- A chargeback without a type does not undo an investigator's.
    coalesce(
        nullif(fraud_type, ''), if(is_fraud, max(nullif(fraud_type, '')) FILTER (is_fraud) OVER payment, NULL)
    ) AS fraud_type
FROM statements
WINDOW payment AS (PARTITION BY transaction_id)
QUALIFY row_number() OVER (
    PARTITION BY transaction_id
    ORDER BY presumed, list_position(['chargeback', 'customer', 'investigator', 'authentication'], source)
) = 1;

-- Each payment with its standing statement. That of `authentication` is no `label`, for customers fail a
-- challenge and fraudsters pass one: labels/challenges.py weighs it.
CREATE VIEW facts AS
SELECT
    entry, transaction_id, time, amount, currency, merchant_id, backfill,
    coalesce(action = 'decline', false) AS declined,
    coalesce(action = 'challenge', false) AS challenged,
    coalesce(route = 'review', false) AS reviewed,
    coalesce(policy_action, action, 'approve') = 'decline' AS policy_declined,
    -- The rule that took another action than the policy would have.
    if(policy_action <> action, rule, '') AS overruled_by,
    -- What the policy took a challenge to cost and let through, as `Policy.version` spells it.
    if(action = 'challenge', regexp_extract(policy_version, 'challenge=(\S+)', 1), NULL) AS step_up,
    coalesce(review_chance, 0) AS review_chance,
    -- A payment that only lacked its profiles is sound, and was decided by a model trained for that.
    if(
        coalesce(policy_reason, reason) = 'degraded' AND degraded = ['profiles'],
        'certain',
        coalesce(policy_reason, reason, '')
    ) AS reason,
    coalesce(fraud_probability, 0) AS fraud_probability,
    coalesce(model_version, '') AS model_version,
    if(source = 'authentication', NULL, is_fraud::DOUBLE) AS label,
    coalesce(source = 'authentication' AND is_fraud, false) AS failed,
    coalesce(source, '') AS source,
    coalesce(presumed, false) AS presumed,
    first_heard::DOUBLE AS first_heard,
    known_at::DOUBLE AS known_at,
    fraud_type
FROM payments LEFT JOIN standing USING (transaction_id);
