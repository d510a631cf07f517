-- Among the pairs of the runs $baseline and $candidate, those whose questions or truths differ.
-- Each format digests a question in its own way.
SELECT
    count(*) FILTER (other_question),
    min(item) FILTER (other_question),
    count(*) FILTER (other_truth),
    min(item) FILTER (other_truth)
FROM (
    SELECT
        item,
        b.question <> c.question AND $same_format AS other_question,
        _selpred.truths_differ(b.truth, b.truth_value, c.truth, c.truth_value) AS other_truth
    FROM (FROM _selpred.outcomes WHERE run_id = $baseline) AS b
    JOIN (FROM _selpred.outcomes WHERE run_id = $candidate) AS c USING (item, repeat)
)
