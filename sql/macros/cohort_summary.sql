-- One row per value of a tag in a run; null is the outcomes without it. n counts the answered and
-- the abstained. The key may also be 'truth', 'prediction' or 'split'.
-- Example: FROM cohort_summary('baseline', 'topic');
CREATE OR REPLACE MACRO main.cohort_summary(run_name, tag_key) AS TABLE
WITH tagged AS (
    SELECT t.row_index, t.value
    FROM _selpred.tag_rows AS t
    WHERE t.run_id = _selpred.run_id_of(run_name) AND t.key = tag_key
),
labelled AS (
    SELECT
        CASE
            WHEN tag_key = 'truth' THEN o.truth
            WHEN tag_key = 'prediction' THEN o.prediction
            WHEN tag_key = 'split' THEN o.split
            WHEN EXISTS (FROM tagged) THEN t.value
            ELSE error(concat('run "', run_name, '" has no tag "', tag_key, '"'))
        END AS cohort_value,
        o.status IN ('answered', 'abstained') AS scored,
        o.status,
        o.group_id,
        o.correct,
        o.loss
    FROM _selpred.outcome_rows AS o
    LEFT JOIN tagged AS t USING (row_index)
    WHERE o.run_id = _selpred.run_id_of(run_name)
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
