-- The draws of a stretch of a run's forecasts.
SELECT draws FROM _selpred.forecasts
WHERE run_id = $run AND row_index >= $first AND row_index < $stop ORDER BY row_index
