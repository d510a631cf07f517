-- The stored scores of a run's forecasts, in stored order.
SELECT crps, crps_fair, nll, pit, n_draws, dropped_draws, n_below, n_equal, mean, sd, low, high,
    truth_value AS outcome
FROM _selpred.forecasts JOIN _selpred.outcomes USING (run_id, row_index)
WHERE run_id = $run ORDER BY row_index
