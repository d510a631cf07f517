-- The `signals` view, and what more it takes to restore the table behind it.
SELECT run_id, r.name AS run, o.item, o.repeat, c.name AS signal, v.value, name_id, row_index
FROM _selpred.signal_values AS v
JOIN _selpred.signal_catalog AS c USING (run_id, name_id)
JOIN _selpred.outcomes AS o USING (run_id, row_index)
JOIN _selpred.runs AS r USING (run_id)
