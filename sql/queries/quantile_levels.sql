-- The sets of levels at which a run's forecasts give quantiles.
SELECT DISTINCT quantile_levels FROM _selpred.forecasts WHERE run_id = $run
