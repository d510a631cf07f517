-- The answers of a judge's run that have any label, with their chance of one, in one of label_lots.
SELECT row_index, max(inclusion_prob) AS inclusion_prob
FROM (SELECT row_index, item, repeat FROM _selpred.outcomes WHERE run_id = $run)
JOIN _selpred.labels USING (item, repeat)
WHERE dataset_id = $dataset_id AND answers = $name AND item >= $low AND item < $high
GROUP BY row_index
