-- How many answers of one of label_lots are resolved, tied and without votes.
SELECT resolution, count(*)
FROM _selpred.label_resolutions
WHERE dataset_id = $dataset_id AND answers = $name AND item >= $low AND item < $high
GROUP BY resolution
