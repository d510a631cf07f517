-- One row per run, item and repeat. correct and loss are null unless the status is 'answered'.
-- Example: SELECT run, avg(correct) AS accuracy FROM outcomes GROUP BY run;
CREATE OR REPLACE VIEW main.outcomes AS
SELECT
    r.name AS run,
    d.name AS dataset,
    o.item,
    o.repeat,
    o.group_id,
    o.split,
    o.status::VARCHAR AS status,
    o.prediction,
    o.truth,
    o.correct,
    o.loss,
    o.abs_error,
    o.abstained,
    o.time
FROM _selpred.outcome_rows AS o
JOIN _selpred.runs AS r USING (run_id)
JOIN _selpred.datasets AS d USING (dataset_id);
