-- One row per non-empty bin of a signal within [0, 1]: ten equal bins, closed on the left.
-- Example: SELECT sum(share * abs(accuracy - confidence)) FROM reliability('baseline', 'confidence');
CREATE OR REPLACE MACRO main.reliability(run_name, signal_name) AS TABLE
WITH binned AS (
    SELECT
        s.value,
        s.correct,
        CASE
            -- Comparing with the edges puts a typed 0.7 on the edge 0.7; multiplying may not.
            WHEN s.value BETWEEN 0 AND 1
                THEN len(list_filter(range(1, 10), lambda edge: edge / 10 <= s.value))
            ELSE error('the signal is not within [0, 1]')
        END AS bin
    FROM _selpred.scored(run_name, signal_name) AS s
    WHERE s.answered
)
SELECT
    b.bin,
    b.bin / 10 AS bin_low,
    (b.bin + 1) / 10 AS bin_high,
    count(*) AS n,
    count(*) / sum(count(*)) OVER () AS share,
    favg(b.value) AS confidence,
    favg(b.correct) AS accuracy
FROM binned AS b
GROUP BY b.bin
ORDER BY b.bin;
