-- Runs whose predictions are a judge's verdicts, and human labels of the answers that they judge.

-- Runs of one dataset with the same `answers` share their labels. By default it is the run's name.
-- The truth, correct and status of their outcomes follow from the labels.
CREATE TABLE _selpred.judged_runs (
    run_id INTEGER NOT NULL,
    answers VARCHAR NOT NULL
);

-- One row per outcome of a judged run. Where its prediction is null, is_unknown tells a judge that
-- said UNKNOWN from one that gave no verdict.
CREATE TABLE _selpred.verdicts (
    run_id INTEGER NOT NULL,
    row_index INTEGER NOT NULL,
    is_unknown BOOLEAN NOT NULL,
    -- Of the answer's text, where the file has it, so that no label passes to another answer.
    answer_digest VARCHAR
);

-- Events, which are added and never changed. No two rows are the same. The label 'UNKNOWN' casts no
-- vote. Times are UTC, and a label without one is older than any that has one.
CREATE TABLE _selpred.labels (
    dataset_id INTEGER NOT NULL,
    answers VARCHAR NOT NULL,
    item VARCHAR NOT NULL,
    repeat INTEGER NOT NULL,
    annotator VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    time TIMESTAMP,
    inclusion_prob DOUBLE
);
