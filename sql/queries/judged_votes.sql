-- Each annotator's standing vote on the answers that a run judges, in one of label_lots.
SELECT row_index, annotator, label
FROM (SELECT row_index, item, repeat FROM _selpred.outcomes WHERE run_id = $run)
JOIN _selpred.latest_labels USING (item, repeat)
WHERE dataset_id = $dataset_id AND answers = $name AND item >= $low AND item < $high
