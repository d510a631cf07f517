-- One row per forecast, with its scores. low, high, width and covered are of the central 90%
-- interval, ends included. Only an ensemble has n_draws and draws, and only a quantile forecast
-- has quantile_levels, quantiles, and wis with its three parts. It has no mean, sd, crps, nll or
-- pit, and has the interval only if the levels 0.05 and 0.95 were given.
-- Example: SELECT run, avg(crps), avg(covered::INTEGER), avg(width) FROM forecasts GROUP BY run;
CREATE OR REPLACE VIEW main.forecasts AS
SELECT
    r.name AS run,
    o.item,
    o.repeat,
    o.truth_value AS outcome,
    f.mean,
    f.sd,
    f.n_draws,
    f.dropped_draws,
    f.crps,
    f.crps_fair,
    f.nll,
    f.pit,
    f.low,
    f.high,
    o.truth_value BETWEEN f.low AND f.high AS covered,
    f.high - f.low AS width,
    f.draws,
    f.quantile_levels,
    f.quantiles,
    f.wis,
    f.wis_dispersion,
    f.wis_overprediction,
    f.wis_underprediction
FROM _selpred.forecasts AS f
JOIN _selpred.outcomes AS o USING (run_id, row_index)
JOIN _selpred.runs AS r USING (run_id);
