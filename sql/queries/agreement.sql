-- For each outcome of a run, the share of its item's other repeats that gave the same answer.
-- Failures are left out. It is null with no answer, or with no other repeat.
SELECT row_index,
    CASE WHEN prediction IS NOT NULL THEN
        (count(*) OVER (PARTITION BY item, prediction) - 1)
        / nullif(count(*) FILTER (status <> 'error') OVER (PARTITION BY item) - 1, 0)
    END AS value
FROM _selpred.outcomes
WHERE run_id = $run
