-- Runs with their outcomes, signals and tags; definitions, saved results and the log of reads.
-- No table has a key or an index: they triple the time of a load. Writers hold a lock, and check
-- uniqueness themselves. Naming the compression of text takes a fifth off a load.

CREATE TABLE _selpred.datasets (
    dataset_id INTEGER NOT NULL,
    name VARCHAR NOT NULL
);

-- Only the items whose group or split has been set. A value, once set, is never changed.
-- An item with no group is its own group, and all items of a group have the same split.
CREATE TABLE _selpred.items (
    dataset_id INTEGER NOT NULL,
    item VARCHAR NOT NULL USING COMPRESSION zstd,
    group_key VARCHAR,
    split VARCHAR
);

-- Tags set after import. They take precedence over a run's own.
CREATE TABLE _selpred.item_tags (
    dataset_id INTEGER NOT NULL,
    key VARCHAR NOT NULL,
    item VARCHAR NOT NULL,
    value VARCHAR NOT NULL
);

CREATE TABLE _selpred.runs (
    run_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    dataset_id INTEGER NOT NULL,
    source VARCHAR NOT NULL,
    format VARCHAR NOT NULL,
    default_loss VARCHAR NOT NULL,
    score_range DOUBLE,
    items_are_rows BOOLEAN NOT NULL,
    ingested_at TIMESTAMP NOT NULL,
    manifest JSON NOT NULL,
    model VARCHAR GENERATED ALWAYS AS (json_extract_string(manifest, '$.model')),
    mode VARCHAR GENERATED ALWAYS AS (json_extract_string(manifest, '$.mode')),
    task VARCHAR GENERATED ALWAYS AS (json_extract_string(manifest, '$.task')),
    source_run_id VARCHAR GENERATED ALWAYS AS (json_extract_string(manifest, '$.run_id')),
    git_commit VARCHAR GENERATED ALWAYS AS (json_extract_string(manifest, '$.git_commit')),
    git_dirty BOOLEAN GENERATED ALWAYS AS (
        TRY_CAST(json_extract_string(manifest, '$.git_dirty') AS BOOLEAN)
    ),
    created_at TIMESTAMP GENERATED ALWAYS AS (
        TRY_CAST(json_extract_string(manifest, '$.created_at') AS TIMESTAMP)
    )
);

-- row_index counts from 0 within a run, without gaps. Times are UTC. No number is NaN or infinite.
CREATE TABLE _selpred.outcomes (
    run_id INTEGER NOT NULL,
    row_index INTEGER NOT NULL,
    item VARCHAR NOT NULL USING COMPRESSION zstd,
    repeat INTEGER NOT NULL,
    status ENUM ('answered', 'abstained', 'unscored', 'error') NOT NULL,
    prediction VARCHAR USING COMPRESSION dict_fsst,
    truth VARCHAR USING COMPRESSION dict_fsst,
    prediction_value DOUBLE,
    truth_value DOUBLE,
    correct DOUBLE,
    loss DOUBLE,
    time TIMESTAMP,
    abstained BOOLEAN GENERATED ALWAYS AS (status = 'abstained'),
    abs_error DOUBLE GENERATED ALWAYS AS (abs(prediction_value - truth_value))
);

-- name_id counts within a run. origin is 'stored' for a signal from the run's file; any other
-- origin is computed from those, and can be computed again.
CREATE TABLE _selpred.signal_names (
    run_id INTEGER NOT NULL,
    name_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    origin VARCHAR NOT NULL
);

-- A recorded null is a row whose value is null. A signal that was not recorded has no row.
CREATE TABLE _selpred.signal_values (
    run_id INTEGER NOT NULL,
    name_id INTEGER NOT NULL,
    row_index INTEGER NOT NULL,
    value DOUBLE
);

CREATE TABLE _selpred.tag_names (
    run_id INTEGER NOT NULL,
    name_id INTEGER NOT NULL,
    name VARCHAR NOT NULL
);

CREATE TABLE _selpred.tag_values (
    run_id INTEGER NOT NULL,
    name_id INTEGER NOT NULL,
    row_index INTEGER NOT NULL,
    value VARCHAR NOT NULL USING COMPRESSION dict_fsst
);

-- Free text, kept only on request.
CREATE TABLE _selpred.texts (
    run_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    row_index INTEGER NOT NULL,
    value VARCHAR NOT NULL
);

-- The user's own signals. They are computed in order of position, so one may read earlier ones.
CREATE TABLE _selpred.definitions (
    position INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    body VARCHAR NOT NULL
);

-- result_id digests the result, so saving it again adds nothing.
CREATE TABLE _selpred.results (
    result_id VARCHAR NOT NULL,
    saved_at TIMESTAMP NOT NULL,
    counts JSON NOT NULL,
    assumptions JSON NOT NULL,
    provenance JSON NOT NULL,
    verb VARCHAR GENERATED ALWAYS AS (json_extract_string(provenance, '$.verb'))
);

CREATE TABLE _selpred.result_rows (
    result_id VARCHAR NOT NULL,
    row_index INTEGER NOT NULL,
    content JSON NOT NULL
);

-- Runs are named, not numbered, so that an entry outlives the run.
CREATE TABLE _selpred.reads (
    read_id VARCHAR NOT NULL,
    time TIMESTAMP NOT NULL,
    verb VARCHAR NOT NULL,
    runs VARCHAR[] NOT NULL,
    filters JSON NOT NULL
);
