-- One row per entry of $entries, a JSON array from the log file, that the store does not hold yet.
SELECT DISTINCT read_id, time, verb, runs, filters
FROM (
    SELECT unnest(
        from_json(
            $entries,
            '[{"read_id": "VARCHAR", "time": "TIMESTAMP", "verb": "VARCHAR",
               "runs": ["VARCHAR"], "filters": "JSON"}]'
        ),
        max_depth := 2
    )
)
ANTI JOIN _selpred.reads USING (read_id)
