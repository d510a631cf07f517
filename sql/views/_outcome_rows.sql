-- Private. One row per outcome, with its scores, its group and its split.
CREATE OR REPLACE VIEW _selpred.outcome_rows AS
SELECT o.* EXCLUDE (dataset_id), coalesce(i.group_key, o.item) AS group_id, i.split
FROM _selpred.outcome_scores AS o
LEFT JOIN _selpred.items AS i ON i.dataset_id = o.dataset_id AND i.item = o.item;
