-- The statuses besides 'answered' among the rows of some runs.
SELECT DISTINCT status::VARCHAR AS status
FROM _selpred.outcomes
WHERE status != 'answered' AND list_contains($runs, run_id);
