-- Each forecast's quantiles at two levels, in stored order.
SELECT quantiles[list_position(quantile_levels, $low)] AS low,
    quantiles[list_position(quantile_levels, $high)] AS high
FROM _selpred.forecasts WHERE run_id = $run ORDER BY row_index
