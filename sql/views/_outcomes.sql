-- Private. The stored outcomes, each with its item as text.
CREATE OR REPLACE VIEW _selpred.outcomes AS
SELECT
    run_id,
    row_index,
    coalesce(item_text, item_number::VARCHAR) AS item,
    * EXCLUDE (run_id, row_index, item_text, item_number),
    status = 'abstained' AS abstained,
    abs(prediction_value - truth_value) AS abs_error
FROM _selpred.stored_outcomes;
