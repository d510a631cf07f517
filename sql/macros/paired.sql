-- One row per item and repeat that two runs of one dataset both hold, side by side. Where
-- truths_differ, the losses are not of one problem, and loss_difference is null.
-- Example: FROM paired('baseline', 'candidate') WHERE baseline_correct > candidate_correct;
CREATE OR REPLACE MACRO main.paired(baseline_name, candidate_name) AS TABLE
WITH _given AS (
    SELECT
        _selpred.run_id_of(baseline_name) AS _baseline,
        _selpred.run_id_of(candidate_name) AS _candidate
)
SELECT
    b.item,
    b.repeat,
    b.group_id,
    b.split,
    coalesce(b.truth, c.truth) AS truth,
    b.status::VARCHAR AS baseline_status,
    c.status::VARCHAR AS candidate_status,
    b.prediction AS baseline_prediction,
    c.prediction AS candidate_prediction,
    b.correct AS baseline_correct,
    c.correct AS candidate_correct,
    b.loss AS baseline_loss,
    c.loss AS candidate_loss,
    CASE WHEN NOT _selpred.truths_differ(b.truth, b.truth_value, c.truth, c.truth_value)
        THEN c.loss - b.loss END AS loss_difference,
    _selpred.truths_differ(b.truth, b.truth_value, c.truth, c.truth_value) AS truths_differ
FROM _selpred.outcome_rows AS b
JOIN _selpred.outcome_rows AS c ON c.item = b.item AND c.repeat = b.repeat
WHERE b.run_id = (SELECT _baseline FROM _given)
    AND c.run_id = (SELECT _candidate FROM _given)
    AND (
        SELECT CASE
            WHEN count(DISTINCT r.dataset_id) > 1
                THEN error('the two runs are in different datasets, so their items do not pair')
            WHEN list_has_all(list(r.default_loss), ['crps', 'wis'])
                THEN error('one run is scored by crps and one by wis, which are not comparable')
            ELSE true
        END
        FROM _selpred.runs AS r
        JOIN _given ON r.run_id IN (_baseline, _candidate)
    )
    -- The runs are named again, since DuckDB may test this before it has set other runs aside.
    AND CASE
        WHEN b.question <> c.question
            AND b.run_id = (SELECT _baseline FROM _given)
            AND c.run_id = (SELECT _candidate FROM _given)
            -- Each format digests a question in its own way. For quantiles it is their levels.
            AND (
                SELECT count(DISTINCT r.format) = 1 OR bool_and(r.default_loss = 'wis')
                FROM _selpred.runs AS r
                JOIN _given ON r.run_id IN (_baseline, _candidate)
            )
        THEN error(concat(
            'item "', b.item, '" is another question in each of the two runs, or has quantiles at ',
            'other levels, so they do not pair'
        ))
        ELSE true
    END
ORDER BY b.group_id, b.item, b.repeat;
