-- One row per run in $names, with its signals, tags and splits, and how often its test rows were read.
-- The last three columns decide which analyses it supports.
WITH chosen AS (
    SELECT run_id, dataset_id, name AS run FROM _selpred.runs WHERE name IN $names::VARCHAR[]
),
-- Runs over the same items have the same groups and splits, so one of them stands for all.
alike AS (
    SELECT run_id, min(run_id) OVER (PARTITION BY dataset_id, digest) AS sample_id
    FROM chosen JOIN _selpred.id_digests USING (run_id)
),
sizes AS (
    SELECT
        run_id AS sample_id,
        count(DISTINCT group_id) AS n_groups,
        list_sort(list(DISTINCT split) FILTER (split IS NOT NULL)) AS splits
    FROM _selpred.outcome_rows
    WHERE run_id IN (SELECT sample_id FROM alike)
    GROUP BY run_id
),
grades AS (
    SELECT run_id, bool_and(correct IS NOT NULL) AS knows_correct
    FROM _selpred.outcomes SEMI JOIN chosen USING (run_id)
    WHERE status = 'answered'
    GROUP BY run_id
),
signal_names AS (
    SELECT run_id, list(name ORDER BY name) AS signals FROM _selpred.signal_catalog GROUP BY run_id
),
probabilities AS (
    SELECT run_id
    FROM _selpred.signal_values SEMI JOIN chosen USING (run_id)
    GROUP BY run_id, name_id
    HAVING min(value) >= 0 AND max(value) <= 1
),
tag_keys AS (
    SELECT run_id, list(name ORDER BY name) AS tags
    FROM (
        SELECT run_id, name FROM _selpred.tag_names
        UNION
        SELECT run_id, key
        FROM (SELECT DISTINCT dataset_id, key FROM _selpred.item_tags) JOIN chosen USING (dataset_id)
    )
    GROUP BY run_id
),
test_reads AS (
    SELECT run, count(*) AS test_reads FROM (SELECT unnest(runs) AS run FROM reads) GROUP BY run
)
SELECT
    r.* EXCLUDE (ingested_at, manifest),
    coalesce(n_groups, 0) AS n_groups,
    coalesce(splits, []) AS splits,
    coalesce(signals, []) AS signals,
    coalesce(tags, []) AS tags,
    coalesce(test_reads, 0) AS test_reads,
    run_id IN (SELECT run_id FROM _selpred.judged_runs) AS is_judged,
    coalesce(knows_correct, false) AS knows_correct,
    run_id IN (FROM probabilities) AS has_probability
FROM chosen
JOIN main.runs AS r USING (run)
LEFT JOIN alike USING (run_id)
LEFT JOIN sizes USING (sample_id)
LEFT JOIN grades USING (run_id)
LEFT JOIN signal_names USING (run_id)
LEFT JOIN tag_keys USING (run_id)
LEFT JOIN test_reads USING (run)
ORDER BY run
