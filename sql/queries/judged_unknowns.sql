-- The answers of which a judge said UNKNOWN.
SELECT row_index FROM _selpred.verdicts WHERE run_id = $run AND is_unknown
