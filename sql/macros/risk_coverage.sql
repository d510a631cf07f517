-- One row per distinct signal value of a run, most confident first. Ties enter together.
-- Example: FROM risk_coverage('baseline', 'confidence');
CREATE OR REPLACE MACRO main.risk_coverage(run_name, signal_name) AS TABLE
WITH plateaus AS (
    -- The abstained outcomes form the plateau whose value is null. It counts only in the total.
    SELECT s.value, count(*) AS size, fsum(s.loss) AS loss
    FROM _selpred.scored(run_name, signal_name) AS s
    GROUP BY s.value
),
running AS (
    SELECT
        p.value,
        sum(p.size) OVER stricter AS accepted,
        sum(p.loss) OVER stricter AS loss,
        sum(p.size) OVER () AS total
    FROM plateaus AS p
    WINDOW stricter AS (ORDER BY p.value DESC NULLS LAST ROWS UNBOUNDED PRECEDING)
)
SELECT
    r.value AS threshold,
    r.accepted / r.total AS coverage,
    r.loss / r.accepted AS selective_risk,
    r.loss / r.total AS generalized_risk
FROM running AS r
WHERE r.value IS NOT NULL
ORDER BY r.value DESC;
