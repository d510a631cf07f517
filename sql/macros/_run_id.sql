-- Private. The id of the run of that name, or an error: a misspelt name must not look like no data.
-- DuckDB pastes arguments into a macro, where its tables would capture a caller's column. So every
-- macro uses its arguments only where no table is in scope.
CREATE OR REPLACE MACRO _selpred.run_id_of(run_name) AS (
    SELECT coalesce(
        run_id, error(concat('there is no run "', _name, '"; the view runs lists them'))
    )
    FROM (SELECT run_name::VARCHAR AS _name)
    LEFT JOIN _selpred.runs ON name = _name
);
