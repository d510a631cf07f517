-- How each run was read, digests of questions, quantile forecasts, and changes made after import.

-- One row per run. A run from before this migration may have none, and has rules 0.
CREATE TABLE _selpred.readings (
    run_id INTEGER NOT NULL,
    -- The version of the rules that gave the file's columns and cells their meaning.
    rules INTEGER NOT NULL,
    -- The reading options that were given, by keyword.
    options JSON NOT NULL,
    -- A list of {"kind", "text"}.
    warnings JSON NOT NULL,
    -- The stored signals that are no confidences, such as a cost.
    measures VARCHAR[] NOT NULL,
    -- What each column or key of the file became.
    roles JSON NOT NULL,
    -- Whatever else the reader learned about the columns.
    extra JSON NOT NULL
);

-- A key that is a whole number of up to 18 digits, with no sign or leading zero, is kept as a number,
-- in a fraction of the time and space. Any other is kept as text. The views that take these tables'
-- names join the two: a generated column would be computed for every row that is written.
CREATE TABLE _selpred.stored_outcomes (
    run_id INTEGER NOT NULL USING COMPRESSION rle,
    row_index INTEGER NOT NULL USING COMPRESSION bitpacking,
    item_text VARCHAR,
    item_number BIGINT USING COMPRESSION bitpacking,
    repeat INTEGER NOT NULL DEFAULT 0,
    status ENUM ('answered', 'abstained', 'unscored', 'error') NOT NULL DEFAULT 'answered',
    prediction VARCHAR USING COMPRESSION dict_fsst,
    truth VARCHAR USING COMPRESSION dict_fsst,
    prediction_value DOUBLE,
    truth_value DOUBLE,
    correct DOUBLE,
    loss DOUBLE,
    time TIMESTAMP,
    -- A digest of the question, where the source has it. Items whose digests differ are never paired.
    question VARCHAR USING COMPRESSION dict_fsst
);
INSERT INTO _selpred.stored_outcomes BY NAME
SELECT
    * EXCLUDE (item, abstained, abs_error),
    CASE WHEN regexp_full_match(item, '0|[1-9][0-9]{0,17}') THEN item::BIGINT END AS item_number,
    CASE WHEN item_number IS NULL THEN item END AS item_text
FROM _selpred.outcomes;
DROP TABLE _selpred.outcomes;

CREATE TABLE _selpred.stored_items (
    dataset_id INTEGER NOT NULL USING COMPRESSION rle,
    item_text VARCHAR,
    item_number BIGINT USING COMPRESSION bitpacking,
    group_text VARCHAR USING COMPRESSION dict_fsst,
    group_number BIGINT USING COMPRESSION bitpacking,
    split VARCHAR USING COMPRESSION dict_fsst
);
INSERT INTO _selpred.stored_items BY NAME
SELECT
    dataset_id,
    split,
    CASE WHEN regexp_full_match(item, '0|[1-9][0-9]{0,17}') THEN item::BIGINT END AS item_number,
    CASE WHEN item_number IS NULL THEN item END AS item_text,
    CASE WHEN regexp_full_match(group_key, '0|[1-9][0-9]{0,17}')
        THEN group_key::BIGINT END AS group_number,
    CASE WHEN group_number IS NULL THEN group_key END AS group_text
FROM _selpred.items;
DROP TABLE _selpred.items;

-- These are null but for a quantile forecast. Both lists are in ascending order of level, and the
-- three parts add up to wis, the weighted interval score.
ALTER TABLE _selpred.forecasts ADD COLUMN quantile_levels DOUBLE[];
ALTER TABLE _selpred.forecasts ADD COLUMN quantiles DOUBLE[];
ALTER TABLE _selpred.forecasts ADD COLUMN wis DOUBLE;
ALTER TABLE _selpred.forecasts ADD COLUMN wis_dispersion DOUBLE;
ALTER TABLE _selpred.forecasts ADD COLUMN wis_overprediction DOUBLE;
ALTER TABLE _selpred.forecasts ADD COLUMN wis_underprediction DOUBLE;

-- One row each time that an outcome got a truth or a grade after its import. Times are UTC.
CREATE TABLE _selpred.truth_changes (
    run_id INTEGER NOT NULL,
    row_index INTEGER NOT NULL,
    changed_at TIMESTAMP NOT NULL,
    source VARCHAR NOT NULL,
    old_status VARCHAR NOT NULL,
    old_truth VARCHAR,
    old_truth_value DOUBLE,
    old_correct DOUBLE,
    old_loss DOUBLE,
    new_truth VARCHAR,
    new_correct DOUBLE
);

-- The keys of a run's manifest that `set` has changed, so that its file no longer decides them.
CREATE TABLE _selpred.edited_keys (
    run_id INTEGER NOT NULL,
    key VARCHAR NOT NULL
);

-- The stored runs that each saved result read. A saved query has one row, with no run, since it
-- may have read any. stale is set when the run's truths change, or the run is replaced.
CREATE TABLE _selpred.result_runs (
    result_id VARCHAR NOT NULL,
    run VARCHAR,
    stale BOOLEAN NOT NULL
);

INSERT INTO _selpred.result_runs
SELECT DISTINCT result_id, run, coalesce(ingested_at > saved_at, false)
FROM (
    SELECT result_id, saved_at, unnest(
        CASE WHEN verb = 'sql' THEN [NULL::VARCHAR]
        ELSE coalesce(json_keys(counts, '$.runs'), []) END
    ) AS run
    FROM _selpred.results
)
LEFT JOIN _selpred.runs ON name = run;

-- Runs imported at version 4 had digests of another kind, which never matched these.
DELETE FROM _selpred.id_digests;
INSERT INTO _selpred.id_digests
SELECT run_id, count(*) || ' ' || sum(hash(hash(item_text, item_number, repeat, row_index)))
FROM _selpred.stored_outcomes
GROUP BY run_id;
