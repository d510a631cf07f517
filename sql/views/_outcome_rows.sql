-- Private. One row per outcome, with its group, its split and its run's default loss.
CREATE OR REPLACE VIEW _selpred.outcome_rows AS
SELECT
    o.run_id,
    o.row_index,
    o.item,
    o.repeat,
    coalesce(i.group_key, o.item) AS group_id,
    i.split,
    o.status,
    o.prediction,
    o.truth,
    o.correct,
    CASE WHEN o.status = 'answered' THEN
        CASE r.default_loss
            WHEN 'zero_one' THEN 1 - o.correct
            WHEN 'abs' THEN o.abs_error
            WHEN 'abs_norm' THEN o.abs_error / r.score_range
            ELSE o.loss
        END
    END AS loss,
    o.abs_error,
    o.abstained,
    o.time,
    o.loss AS stated_loss,
    o.prediction_value,
    o.truth_value,
    o.question
FROM _selpred.outcomes AS o
JOIN _selpred.runs AS r USING (run_id)
LEFT JOIN _selpred.items AS i ON i.dataset_id = r.dataset_id AND i.item = o.item;
