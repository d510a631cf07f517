-- The rows of _staged that _pairs matches with the same answer in the run $run_id, but with another
-- truth or grade. A row either is as the stored one once was, or fills in what that lacks.
WITH differing AS (
    SELECT
        new_row,
        old_row,
        new.status::VARCHAR AS status,
        new.truth,
        new.truth_value,
        new.correct,
        new.loss,
        (old.status = 'unscored' OR old.status::VARCHAR = new.status::VARCHAR)
            AND (old.truth IS NULL OR old.truth IS NOT DISTINCT FROM new.truth)
            AND (old.correct IS NULL OR old.correct IS NOT DISTINCT FROM new.correct)
            AND (old.loss IS NULL OR old.loss IS NOT DISTINCT FROM new.loss) AS fills
    FROM _staged AS new
    JOIN _pairs ON new.row_index = new_row
    JOIN (FROM _selpred.outcomes WHERE run_id = $run_id) AS old ON old.row_index = old_row
    -- Forecasts are compared in their own table.
    WHERE ($are_forecasts OR new.prediction IS NOT DISTINCT FROM old.prediction)
        AND new.time IS NOT DISTINCT FROM old.time
        AND coalesce(new.question = old.question, true)
        AND (new.status::VARCHAR, new.truth, new.correct, new.loss)
            IS DISTINCT FROM (old.status::VARCHAR, old.truth, old.correct, old.loss)
), marked AS (
    SELECT *, EXISTS (
        FROM _selpred.truth_changes AS c
        WHERE c.run_id = $run_id AND c.row_index = old_row
            AND (c.old_status, c.old_truth, c.old_correct, c.old_loss)
                IS NOT DISTINCT FROM (status, truth, correct, loss)
    ) AS outdated
    FROM differing
)
SELECT * EXCLUDE (fills) FROM marked WHERE fills OR outdated
