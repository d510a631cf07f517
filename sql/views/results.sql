-- One row per row of a result kept with --save. content holds the whole row, whatever the verb.
-- stale is true once a run that the row rests on has got other truths or grades, or was replaced.
-- Example: SELECT saved_at, run, estimate FROM results WHERE metric = 'augrc' ORDER BY saved_at;
CREATE OR REPLACE VIEW main.results AS
SELECT
    r.result_id,
    r.saved_at,
    r.verb,
    w.row_index,
    w.content ->> 'run' AS run,
    w.content ->> 'signal' AS signal,
    w.content ->> 'metric' AS metric,
    w.content ->> 'cohort_key' AS cohort_key,
    w.content ->> 'cohort_value' AS cohort_value,
    TRY_CAST(w.content ->> 'estimate' AS DOUBLE) AS estimate,
    TRY_CAST(w.content ->> 'ci_low' AS DOUBLE) AS ci_low,
    TRY_CAST(w.content ->> 'ci_high' AS DOUBLE) AS ci_high,
    TRY_CAST(w.content ->> 'n' AS BIGINT) AS n,
    TRY_CAST(w.content ->> 'n_groups' AS BIGINT) AS n_groups,
    w.content ->> 'method' AS method,
    w.content ->> 'note' AS note,
    w.content ->> 'baseline' AS baseline,
    w.content ->> 'baseline_signal' AS baseline_signal,
    TRY_CAST(w.content ->> 'baseline_estimate' AS DOUBLE) AS baseline_estimate,
    TRY_CAST(w.content ->> 'candidate_estimate' AS DOUBLE) AS candidate_estimate,
    TRY_CAST(w.content ->> 'p_value' AS DOUBLE) AS p_value,
    TRY_CAST(w.content ->> 'p_adjusted' AS DOUBLE) AS p_adjusted,
    w.content ->> 'verdict' AS verdict,
    w.content,
    r.counts,
    r.assumptions,
    r.provenance,
    CASE
        WHEN s.runs IS NULL THEN false
        -- These verbs estimate each run on its own.
        WHEN r.verb IN ('evaluate', 'curve') THEN list_contains(s.runs, w.content ->> 'run')
        ELSE true
    END AS stale,
    TRY_CAST(w.content ->> 'detectable_effect' AS DOUBLE) AS detectable_effect,
    TRY_CAST(w.content ->> 'groups_needed' AS BIGINT) AS groups_needed
FROM _selpred.results AS r
JOIN _selpred.result_rows AS w USING (result_id)
LEFT JOIN (
    SELECT result_id, list(run) AS runs FROM _selpred.result_runs WHERE stale GROUP BY result_id
) AS s USING (result_id);
