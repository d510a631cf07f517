-- Private. The id of the run of that name, or an error: a misspelt name must not look like no data.
CREATE OR REPLACE MACRO _selpred.run_id_of(run_name) AS (
    SELECT CASE
        WHEN count(*) = 1 THEN min(named.run_id)
        ELSE error(concat('there is no run "', run_name, '"; the view runs lists them'))
    END
    FROM _selpred.runs AS named
    WHERE named.name = run_name
);
