-- A run's accuracy, risk, aurc, augrc and auroc, each with its standard error over groups and the
-- 95% interval of `--ci analytic`. The note says where there are too few groups or errors for it.
-- Example: FROM selective_intervals('baseline', 'confidence');
CREATE OR REPLACE MACRO main.selective_intervals(run_name, signal_name) AS TABLE
WITH _sides AS (
    SELECT 1 AS side, s.*, NULL::VARCHAR AS remark FROM _selpred.scored(run_name, signal_name) AS s
)
FROM _selpred.intervals('_sides');
