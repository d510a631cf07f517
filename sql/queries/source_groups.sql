-- The groups of the runs that came from one run of another tool.
SELECT DISTINCT group_id FROM _selpred.outcome_rows JOIN _selpred.runs USING (run_id)
WHERE source_run_id = $source
