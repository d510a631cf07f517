-- Private. One row per answer and annotator who has a vote: the latest label, unless that is
-- UNKNOWN or the annotator gave another at the same time.
CREATE OR REPLACE VIEW _selpred.latest_labels AS
SELECT dataset_id, answers, item, repeat, annotator, min(label) AS label
FROM (
    FROM _selpred.labels
    QUALIFY time IS NOT DISTINCT FROM
        max(time) OVER (PARTITION BY dataset_id, answers, item, repeat, annotator)
) AS latest
GROUP BY dataset_id, answers, item, repeat, annotator
HAVING min(latest.label) = max(latest.label) AND min(latest.label) <> 'UNKNOWN';
