-- Private. One row per outcome and tag. A tag set on the dataset's item hides the run's own.
CREATE OR REPLACE VIEW _selpred.tag_rows AS
WITH set_later AS NOT MATERIALIZED (
    SELECT o.run_id, o.row_index, t.key, t.value
    FROM _selpred.item_tags AS t
    JOIN _selpred.runs AS r USING (dataset_id)
    JOIN _selpred.outcomes AS o ON o.run_id = r.run_id AND o.item = t.item
)
SELECT v.run_id, v.row_index, n.name AS key, v.value
FROM _selpred.tag_values AS v
JOIN _selpred.tag_names AS n USING (run_id, name_id)
ANTI JOIN set_later AS l ON l.run_id = v.run_id AND l.row_index = v.row_index AND l.key = n.name
UNION ALL
FROM set_later;
