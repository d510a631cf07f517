-- The answers of a run whose grade, as imported, is not whether their prediction is their truth.
SELECT row_index, prediction, truth, correct
FROM _selpred.outcomes
ANTI JOIN _selpred.truth_changes USING (run_id, row_index)
WHERE run_id = ? AND prediction IS NOT NULL AND truth IS NOT NULL
    AND correct <> (NOT _selpred.truths_differ(prediction, prediction_value, truth, truth_value))::DOUBLE
