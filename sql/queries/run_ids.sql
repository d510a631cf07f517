-- The ids of a run's rows, in stored order.
SELECT item, group_id FROM _selpred.outcome_rows WHERE run_id = $run ORDER BY row_index
