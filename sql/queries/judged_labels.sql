-- Each verdict of a judge's run beside the resolved human label, in stored order.
SELECT row_index, is_unknown, label, resolution, inclusion_prob
FROM (SELECT * FROM _selpred.judged_answers WHERE run_id = $run)
JOIN _selpred.verdicts USING (run_id, row_index)
LEFT JOIN (FROM _selpred.label_resolutions WHERE dataset_id = $dataset AND answers = $answers)
    USING (item, repeat)
ORDER BY row_index
