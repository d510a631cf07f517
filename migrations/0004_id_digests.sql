-- One row per run. Runs with the same digest hold the same items and repeats in the same order, so
-- a reader of many runs need fetch and sort their ids only once. Unequal digests prove nothing.
CREATE TABLE _selpred.id_digests (
    run_id INTEGER NOT NULL,
    digest VARCHAR NOT NULL
);

INSERT INTO _selpred.id_digests
SELECT run_id, count(*) || ' ' || sum(hash(hash(item, repeat, row_index)))
FROM _selpred.outcomes
GROUP BY run_id;
