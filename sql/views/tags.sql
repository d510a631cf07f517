-- One row per outcome and tag. A tag set after the import takes the place of the run's own.
-- Example: SELECT key, value, count(*) FROM tags GROUP BY ALL;
CREATE OR REPLACE VIEW main.tags AS
SELECT r.name AS run, o.item, o.repeat, t.key, t.value
FROM _selpred.tag_rows AS t
JOIN _selpred.outcomes AS o USING (run_id, row_index)
JOIN _selpred.runs AS r USING (run_id);
