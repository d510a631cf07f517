-- Whether each answer of a judge's run has any label, and its chance of one, in stored order.
SELECT row_index, is_unknown, l.item IS NOT NULL AS is_labelled, inclusion_prob
FROM (SELECT row_index, item, repeat FROM _selpred.outcomes WHERE run_id = $run) AS o
JOIN (SELECT row_index, is_unknown FROM _selpred.verdicts WHERE run_id = $run) USING (row_index)
LEFT JOIN (
    SELECT item, repeat, max(inclusion_prob) AS inclusion_prob
    FROM _selpred.labels WHERE dataset_id = $dataset AND answers = $answers
    GROUP BY item, repeat
) AS l ON l.item = o.item AND l.repeat = o.repeat
ORDER BY row_index
