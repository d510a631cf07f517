-- What tells a run's rows apart where they have no ids, in stored order. Only splits use it.
SELECT
    coalesce(split = 'test', false) AS is_test,
    enum_code(status) AS status,
    correct,
    loss,
    prediction,
    truth,
    time
FROM _selpred.outcome_rows WHERE run_id = $run ORDER BY row_index
