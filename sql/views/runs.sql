-- One row per run, with its outcomes counted by status.
-- Example: SELECT run, model, git_commit, answered FROM runs ORDER BY ingested_at;
CREATE OR REPLACE VIEW main.runs AS
WITH statuses AS (
    SELECT
        run_id,
        count(*) AS n,
        count(*) FILTER (status = 'answered') AS answered,
        count(*) FILTER (status = 'abstained') AS abstained,
        count(*) FILTER (status = 'unscored') AS unscored,
        count(*) FILTER (status = 'error') AS error
    FROM _selpred.outcomes
    GROUP BY run_id
)
SELECT
    r.name AS run,
    d.name AS dataset,
    r.model,
    r.mode,
    r.task,
    coalesce(s.n, 0) AS n,
    coalesce(s.answered, 0) AS answered,
    coalesce(s.abstained, 0) AS abstained,
    coalesce(s.unscored, 0) AS unscored,
    coalesce(s.error, 0) AS error,
    r.default_loss,
    r.source,
    r.format,
    r.source_run_id,
    r.git_commit,
    r.git_dirty,
    r.created_at,
    r.ingested_at,
    r.manifest
FROM _selpred.runs AS r
JOIN _selpred.datasets AS d USING (dataset_id)
LEFT JOIN statuses AS s USING (run_id);
