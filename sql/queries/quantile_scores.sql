-- The stored scores of a run's quantile forecasts, in stored order.
SELECT wis, wis_dispersion, wis_overprediction, wis_underprediction, n_draws, low, high,
    truth_value AS outcome,
    -- The levels between which the outcome lies.
    coalesce(quantile_levels[len([q FOR q IN quantiles IF q < truth_value])], 0) AS pit_low,
    coalesce(quantile_levels[len([q FOR q IN quantiles IF q <= truth_value]) + 1], 1) AS pit_high
FROM _selpred.forecasts JOIN _selpred.outcomes USING (run_id, row_index)
WHERE run_id = $run ORDER BY row_index
