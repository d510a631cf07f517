-- One row: a run's coverage, and the areas under its two risk-coverage curves. With no answered
-- outcome the areas are null.
-- Example: FROM selective_summary('baseline', 'confidence');
CREATE OR REPLACE MACRO main.selective_summary(run_name, signal_name) AS TABLE
WITH _given AS (
    SELECT
        _selpred.run_id_of(run_name) AS _run_id
),
trapezoids AS (
    SELECT
        c.coverage - lag(c.coverage, 1, 0) OVER stricter AS width,
        (c.selective_risk + lag(c.selective_risk, 1, c.selective_risk) OVER stricter) / 2 AS r,
        (c.generalized_risk + lag(c.generalized_risk, 1, 0) OVER stricter) / 2 AS g
    FROM main.risk_coverage(run_name, signal_name) AS c
    WINDOW stricter AS (ORDER BY c.threshold DESC)
)
SELECT
    (
        SELECT count(*) FILTER (o.status = 'answered') / nullif(count(*), 0)
        FROM _selpred.outcome_rows AS o
        WHERE o.run_id = (SELECT _run_id FROM _given) AND o.status IN ('answered', 'abstained')
    ) AS coverage,
    fsum(t.width * t.r) AS aurc,
    fsum(t.width * t.g) AS augrc
FROM trapezoids AS t;
