-- The kept text of the run $run: of the outcomes $rows, or of all if that is null.
SELECT name, row_index, value
FROM _selpred.texts
WHERE run_id = $run AND ($rows::INTEGER[] IS NULL OR row_index IN (SELECT unnest($rows::INTEGER[])))
ORDER BY name
