-- One row per value of a tag in a run; null is the outcomes without it. n counts the answered and
-- the abstained. The key may also be 'truth', 'prediction' or 'split'.
-- Example: FROM cohort_summary('baseline', 'topic');
CREATE OR REPLACE MACRO main.cohort_summary(run_name, tag_key) AS TABLE
WITH _given AS (
    SELECT
        _selpred.run_id_of(run_name) AS _run_id,
        run_name AS _run,
        tag_key AS _key
),
tagged AS (
    SELECT t.row_index, t.value
    FROM _selpred.tag_rows AS t
    JOIN _given ON t.run_id = _run_id AND t.key = _key
),
labelled AS (
    SELECT
        CASE
            WHEN _key = 'truth' THEN o.truth
            WHEN _key = 'prediction' THEN o.prediction
            WHEN _key = 'split' THEN o.split
            WHEN EXISTS (FROM tagged) THEN t.value
            ELSE error(concat('run "', _run, '" has no tag "', _key, '"'))
        END AS cohort_value,
        o.status IN ('answered', 'abstained') AS scored,
        o.status,
        o.group_id,
        o.correct,
        o.loss
    FROM _selpred.outcome_rows AS o
    JOIN _given ON o.run_id = _run_id
    LEFT JOIN tagged AS t USING (row_index)
)
SELECT
    l.cohort_value,
    count(*) FILTER (l.scored) AS n,
    count(DISTINCT l.group_id) FILTER (l.scored) AS n_groups,
    count(*) FILTER (l.status = 'answered') AS answered,
    count(*) FILTER (l.status = 'abstained') AS abstained,
    count(*) FILTER (l.status = 'unscored') AS unscored,
    count(*) FILTER (l.status = 'error') AS error,
    count(*) FILTER (l.status = 'answered') / nullif(count(*) FILTER (l.scored), 0) AS coverage,
    favg(l.correct) AS accuracy,
    favg(l.loss) AS risk
FROM labelled AS l
GROUP BY l.cohort_value
ORDER BY l.cohort_value;
