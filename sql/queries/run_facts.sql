-- What is known of each run besides its rows, in the order of import.
SELECT
    r.name AS run, d.name AS dataset, r.source, r.format, r.source_run_id, r.git_commit,
    r.created_at, r.ingested_at, r.manifest::VARCHAR AS manifest
FROM _selpred.runs AS r JOIN _selpred.datasets AS d USING (dataset_id)
ORDER BY r.run_id
