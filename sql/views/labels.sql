-- One row per judged run and human label of an answer that it judges, superseded labels included.
-- Runs that share their answers each show the same labels. Times are UTC.
-- Example: SELECT annotator, label, count(*) FROM labels WHERE run = 'judge' GROUP BY ALL;
CREATE OR REPLACE VIEW main.labels AS
SELECT a.run, l.answers, l.item, l.repeat, l.annotator, l.label, l.time, l.inclusion_prob
FROM _selpred.labels AS l
JOIN _selpred.judged_answers AS a USING (dataset_id, answers, item, repeat);
