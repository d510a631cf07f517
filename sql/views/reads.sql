-- One row per analysis that read a test row, and per `selpred sql`. Times are UTC.
-- Outside selpred, the newest entries appear after the next write to the store.
-- Example: SELECT verb, count(*) FROM reads WHERE 'baseline' IN runs GROUP BY verb;
CREATE OR REPLACE VIEW main.reads AS
SELECT time, verb, runs, filters, read_id FROM _selpred.reads;
