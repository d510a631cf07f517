-- Rename the run $old to $new, and the records that know it by name.

-- Answers that are named after their one judge follow it. Otherwise a later run of the old name
-- would take their labels.
CREATE OR REPLACE TEMP TABLE _own_answers AS
SELECT dataset_id, min(run_id) AS run_id
FROM _selpred.judged_runs JOIN _selpred.runs USING (run_id)
WHERE answers IN ($old, $new)
GROUP BY dataset_id
HAVING bool_and(name = $old AND answers = $old);

UPDATE _selpred.labels SET answers = $new
WHERE answers = $old AND dataset_id IN (SELECT dataset_id FROM _own_answers);

UPDATE _selpred.judged_runs SET answers = $new
WHERE answers = $old AND run_id IN (SELECT run_id FROM _own_answers);

UPDATE _selpred.runs SET name = $new WHERE name = $old;

UPDATE _selpred.reads SET runs = list_transform(runs, lambda run: if(run = $old, $new, run))
WHERE $old IN runs;

UPDATE _selpred.result_runs SET run = $new WHERE run = $old;

UPDATE _selpred.result_rows SET content = json_merge_patch(content, json_object('run', $new))
WHERE (content ->> 'run') = $old;

UPDATE _selpred.result_rows SET content = json_merge_patch(content, json_object('baseline', $new))
WHERE (content ->> 'baseline') = $old;
