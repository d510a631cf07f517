-- One row per judged run and labelled answer. Each annotator's latest label is a vote, unless it is
-- UNKNOWN or clashes with another of the same time. resolution is 'resolved', 'tied' or 'no votes',
-- and label is null unless it is 'resolved'.
-- Example: SELECT run, label, count(*) FROM resolved_labels GROUP BY ALL;
CREATE OR REPLACE VIEW main.resolved_labels AS
SELECT
    a.run,
    l.answers,
    l.item,
    l.repeat,
    l.label,
    l.resolution,
    l.most_votes,
    l.n_votes,
    l.inclusion_prob
FROM _selpred.label_resolutions AS l
JOIN _selpred.judged_answers AS a USING (dataset_id, answers, item, repeat);
