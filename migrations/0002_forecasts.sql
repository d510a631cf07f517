-- One row per outcome of a run whose default loss is 'crps'. What can't be had is null: every score
-- without an outcome, nll where sd is 0, and sd, nll and crps_fair with a single draw.
CREATE TABLE _selpred.forecasts (
    run_id INTEGER NOT NULL,
    row_index INTEGER NOT NULL,
    mean DOUBLE,
    -- Of an ensemble, with one degree of freedom taken off.
    sd DOUBLE,
    -- These four are null for a Gaussian. n_draws leaves out the missing draws, which were dropped.
    n_draws INTEGER,
    dropped_draws INTEGER,
    n_below INTEGER,
    n_equal INTEGER,
    crps DOUBLE,
    crps_fair DOUBLE,
    nll DOUBLE,
    -- The forecast's probability of a value at or below the outcome.
    pit DOUBLE,
    -- The central 90% interval.
    low DOUBLE,
    high DOUBLE,
    -- In ascending order. Null for a Gaussian, and where no draw is left.
    draws DOUBLE[]
);
