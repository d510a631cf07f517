-- One row per outcome and signal, be it stored, built in or derived. A recorded null has a row,
-- and a signal that was never recorded has none.
-- Example: SELECT run, signal, avg(value) FROM signals GROUP BY ALL;
CREATE OR REPLACE VIEW main.signals AS
SELECT r.name AS run, o.item, o.repeat, c.name AS signal, v.value
FROM _selpred.signal_values AS v
JOIN _selpred.signal_catalog AS c USING (run_id, name_id)
JOIN _selpred.outcomes AS o USING (run_id, row_index)
JOIN _selpred.runs AS r USING (run_id);
