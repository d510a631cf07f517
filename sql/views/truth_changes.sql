-- One row each time that an outcome got a truth or a grade after its import, with what it had
-- before. source is the file that brought the change. Times are UTC.
-- Example: SELECT run, item, old_truth, new_truth FROM truth_changes ORDER BY changed_at;
CREATE OR REPLACE VIEW main.truth_changes AS
SELECT
    r.name AS run,
    o.item,
    o.repeat,
    c.changed_at,
    c.source,
    c.old_status,
    c.old_truth,
    c.new_truth,
    c.old_correct,
    c.new_correct
FROM _selpred.truth_changes AS c
JOIN _selpred.outcomes AS o USING (run_id, row_index)
JOIN _selpred.runs AS r USING (run_id);
