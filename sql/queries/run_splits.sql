-- The splits that a run has rows of. Null stands for rows without one.
SELECT DISTINCT split::VARCHAR AS split FROM _selpred.outcome_rows WHERE run_id = $run
