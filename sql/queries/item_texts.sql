-- The kept text of a run's answers to some items.
SELECT item, repeat, name, value
FROM (SELECT row_index, name, value FROM _selpred.texts WHERE run_id = $run)
JOIN (
    SELECT row_index, item, repeat FROM _selpred.outcomes
    WHERE run_id = $run AND item IN (SELECT unnest($items::VARCHAR[]))
) USING (row_index)
-- A question before its answer.
ORDER BY regexp_matches(name, 'output|response|completion|answer'), name, item, repeat
