-- The staged rows that the run $run_id already has, where neither has ids. A row is the first,
-- second, ... of its time; with no times either, of its file.
WITH new AS (
    SELECT row_index, time, row_number() OVER (PARTITION BY time ORDER BY row_index) AS nth
    FROM _staged
), old AS (
    SELECT row_index, time, row_number() OVER (PARTITION BY time ORDER BY row_index) AS nth
    FROM _selpred.outcomes
    WHERE run_id = $run_id
)
SELECT new.row_index AS new_row, old.row_index AS old_row
FROM new JOIN old ON new.time IS NOT DISTINCT FROM old.time AND new.nth = old.nth
