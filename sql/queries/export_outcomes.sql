-- The `outcomes` view, and what more it takes to restore the table behind it.
SELECT
    o.run_id,
    r.name AS run,
    d.name AS dataset,
    o.item,
    o.repeat,
    o.group_id,
    o.split,
    o.status::VARCHAR AS status,
    o.* EXCLUDE (run_id, item, repeat, group_id, split, status)
FROM _selpred.outcome_rows AS o
JOIN _selpred.runs AS r USING (run_id)
JOIN _selpred.datasets AS d USING (dataset_id)
