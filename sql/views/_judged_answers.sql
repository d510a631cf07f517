-- Private. One row per outcome of a judged run, with the key that its labels have.
CREATE OR REPLACE VIEW _selpred.judged_answers AS
SELECT r.dataset_id, j.answers, o.item, o.repeat, o.run_id, o.row_index, r.name AS run
FROM _selpred.judged_runs AS j
JOIN _selpred.runs AS r USING (run_id)
JOIN _selpred.outcomes AS o USING (run_id);
