-- The staged rows that the run $run_id already has, matched by item and repeat.
SELECT new.row_index AS new_row, old.row_index AS old_row
FROM _staged AS new
JOIN (FROM _selpred.outcomes WHERE run_id = $run_id) AS old USING (item, repeat)
