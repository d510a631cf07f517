-- One row per outcome and column of free text, for runs imported with --keep-text.
-- Example: FROM texts JOIN outcomes USING (run, item, repeat) WHERE correct = 0;
CREATE OR REPLACE VIEW main.texts AS
SELECT r.name AS run, o.item, o.repeat, t.name AS key, t.value
FROM _selpred.texts AS t
JOIN _selpred.outcomes AS o USING (run_id, row_index)
JOIN _selpred.runs AS r USING (run_id);
