-- The answers of a judge's run that have any label, in one of label_lots, with their chance of one.
-- A judged outcome's truth is its resolved label.
SELECT row_index, min(truth) AS label, max(inclusion_prob) AS inclusion_prob
FROM (SELECT row_index, item, repeat, truth FROM _selpred.outcomes WHERE run_id = $run)
JOIN _selpred.labels USING (item, repeat)
WHERE dataset_id = $dataset_id AND answers = $name AND item >= $low AND item < $high
GROUP BY row_index
