-- Give the outcomes of each judge of the answers $name their truth, and so their score: of one of label_lots.
UPDATE _selpred.stored_outcomes AS o
SET truth = l.label,
    correct = (o.prediction = l.label)::DOUBLE,
    status = CASE
        WHEN o.status = 'error' THEN 'error'
        WHEN o.prediction IS NULL OR l.label IS NULL THEN 'unscored'
        ELSE 'answered'
    END
FROM (
    SELECT run_id, row_index, label
    FROM _selpred.label_resolutions
    JOIN _selpred.judged_answers USING (dataset_id, answers, item, repeat)
    WHERE dataset_id = $dataset_id AND answers = $name AND item >= $low AND item < $high
) AS l
WHERE o.run_id = l.run_id AND o.row_index = l.row_index AND o.truth IS DISTINCT FROM l.label
