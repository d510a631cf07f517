-- One row per outcome and tag. A tag set after the import takes the place of the run's own.
-- Example: SELECT key, value, count(*) FROM tags GROUP BY ALL;
CREATE OR REPLACE VIEW main.tags AS
-- Not from tag_rows, through whose union a filter on the run would not reach the large tables.
SELECT r.name AS run, o.item, o.repeat, n.name AS key, v.value
FROM _selpred.tag_values AS v
JOIN _selpred.tag_names AS n USING (run_id, name_id)
JOIN _selpred.outcomes AS o USING (run_id, row_index)
JOIN _selpred.runs AS r USING (run_id)
ANTI JOIN _selpred.item_tags AS t
    ON t.dataset_id = r.dataset_id AND t.key = n.name AND t.item = o.item
UNION ALL
SELECT r.name, o.item, o.repeat, t.key, t.value
FROM _selpred.item_tags AS t
JOIN _selpred.runs AS r USING (dataset_id)
JOIN _selpred.outcomes AS o ON o.run_id = r.run_id AND o.item = t.item;
