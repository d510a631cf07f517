-- One row: a run's coverage, and the areas under its two risk-coverage curves. With no answered
-- outcome the areas are null.
-- Example: FROM selective_summary('baseline', 'confidence');
CREATE OR REPLACE MACRO main.selective_summary(run_name, signal_name) AS TABLE
WITH trapezoids AS (
    SELECT
        p.answered,
        p.coverage,
        p.coverage - lag(p.coverage, 1, 0) OVER stricter AS width,
        (p.selective_risk + lag(p.selective_risk, 1, p.selective_risk) OVER stricter) / 2 AS risk,
        (p.generalized_risk + lag(p.generalized_risk, 1, 0) OVER stricter) / 2 AS generalized
    FROM _selpred.plateaus(run_name, signal_name) AS p
    WINDOW stricter AS (ORDER BY p.threshold DESC NULLS LAST)
)
SELECT
    max(CASE WHEN t.answered THEN t.coverage ELSE 0 END) AS coverage,
    fsum(t.width * t.risk) FILTER (t.answered) AS aurc,
    fsum(t.width * t.generalized) FILTER (t.answered) AS augrc
FROM trapezoids AS t;
