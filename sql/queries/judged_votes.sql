-- Each annotator's standing vote on the answers that a run judges.
SELECT row_index, annotator, label
FROM (SELECT * FROM _selpred.judged_answers WHERE run_id = $run)
JOIN (FROM _selpred.latest_labels WHERE dataset_id = $dataset AND answers = $answers)
    USING (item, repeat)
ORDER BY row_index, annotator
