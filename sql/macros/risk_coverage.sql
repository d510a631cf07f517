-- One row per distinct signal value of a run, most confident first. Ties enter together.
-- Example: FROM risk_coverage('baseline', 'confidence');
CREATE OR REPLACE MACRO main.risk_coverage(run_name, signal_name) AS TABLE
SELECT p.threshold, p.coverage, p.selective_risk, p.generalized_risk
FROM _selpred.plateaus(run_name, signal_name) AS p
WHERE p.answered
ORDER BY p.threshold DESC;
