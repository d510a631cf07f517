-- The candidate less the baseline in accuracy, risk, aurc, augrc and auroc, with the 95% intervals
-- of `compare --ci analytic --intersection`. The note counts the rows that were left out, because
-- one run did not score them or the truths differ.
-- Example: FROM paired_intervals('baseline', 'candidate', 'confidence');
CREATE OR REPLACE MACRO main.paired_intervals(baseline_name, candidate_name, signal_name) AS TABLE
WITH _given AS (
    SELECT
        _selpred.run_id_of(baseline_name) AS _baseline,
        _selpred.run_id_of(candidate_name) AS _candidate
),
_pairs AS (
    SELECT _p.item, _p.repeat, _p.group_id
    FROM main.paired(baseline_name, candidate_name) AS _p
    WHERE _p.baseline_status IN ('answered', 'abstained')
        AND _p.candidate_status IN ('answered', 'abstained')
        AND _p.truths_differ IS NOT TRUE
),
_both AS (
    SELECT -1 AS side, _s.* FROM _selpred.scored(baseline_name, signal_name) AS _s
    UNION ALL
    SELECT 1 AS side, _s.* FROM _selpred.scored(candidate_name, signal_name) AS _s
),
_left_out AS (
    SELECT count(DISTINCT (b.item, b.repeat)) - (SELECT count(*) FROM _pairs) AS n FROM _both AS b
),
_sides AS (
    SELECT
        b.side, p.group_id, b.answered, b.correct, b.loss, b.value,
        (SELECT concat('scored rows left out: ', l.n) FROM _left_out AS l WHERE l.n > 0) AS remark
    FROM _both AS b
    JOIN _pairs AS p ON p.item = b.item AND p.repeat = b.repeat
    WHERE (
        SELECT CASE
            WHEN count(DISTINCT r.default_loss) > 1
                OR count(DISTINCT r.score_range) FILTER (r.default_loss = 'abs_norm') > 1
                THEN error('the two runs have different losses; `selpred compare --loss` sets one')
            ELSE true
        END
        FROM _selpred.runs AS r
        JOIN _given ON r.run_id IN (_baseline, _candidate)
    )
)
FROM _selpred.intervals('_sides');
