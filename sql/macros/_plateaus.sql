-- Private. One row per distinct signal value of a run, with the curve's point there; and, if the run
-- abstained, one more row, which is not answered and is no point.
CREATE OR REPLACE MACRO _selpred.plateaus(run_name, signal_name) AS TABLE
WITH tied AS (
    SELECT s.value, count(*) AS size, fsum(s.loss) AS loss
    FROM _selpred.scored(run_name, signal_name) AS s
    GROUP BY s.value
),
running AS (
    SELECT
        t.value,
        sum(t.size) OVER stricter AS accepted,
        sum(t.loss) OVER stricter AS loss,
        sum(t.size) OVER () AS total
    FROM tied AS t
    WINDOW stricter AS (ORDER BY t.value DESC NULLS LAST ROWS UNBOUNDED PRECEDING)
)
SELECT
    r.value IS NOT NULL AS answered,
    r.value AS threshold,
    r.accepted / r.total AS coverage,
    r.loss / r.accepted AS selective_risk,
    r.loss / r.total AS generalized_risk
FROM running AS r;
