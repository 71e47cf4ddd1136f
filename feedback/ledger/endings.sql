-- The `facts` of ledger.sql with what finally became of each payment. The ledger holds only first decisions,
-- but a review is ended by its first verdict if that came in time, and a challenge by its result.
WITH told AS (
    SELECT
        trim(transaction_id) AS transaction_id,
        arg_min(is_fraud, (timestamp, entry)) FILTER (is_verdict) AS first_verdict,
        min(epoch_ms(timestamp)) FILTER (is_verdict) AS judged_at,
        arg_max_null(is_fraud, (timestamp, entry)) FILTER (source = 'authentication') AS has_failed
    FROM (SELECT *, source = 'investigator' AND is_fraud IS NOT NULL AS is_verdict FROM labels)
    WHERE entry < getvariable('labels_heard') AND epoch_ms(timestamp) <= getvariable('at')
    GROUP BY 1
), deadlines AS (
    -- The verdict on a replayed payment is dated back by as much as its review was late: see review/verdicts.py.
    SELECT entry, epoch_ms(decided_at) - time AS lag, epoch_ms(review_by) - if(lag > 86400000, lag, 0) AS deadline
    FROM payments
)
SELECT
    facts.*,
    -- Null for a challenge whose result was not sent, unless a label shows that it went through.
    CASE
        WHEN reviewed AND judged_at < deadline THEN first_verdict
        WHEN challenged THEN coalesce(has_failed, if(label IS NULL, NULL, false))
        ELSE declined
    END::DOUBLE AS stopped
FROM facts JOIN deadlines USING (entry) LEFT JOIN told USING (transaction_id)
