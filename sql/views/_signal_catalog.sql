-- Private. One row per run and signal, under the name that users call it by.
-- A stored signal becomes raw:NAME where a built-in one has taken its name.
CREATE OR REPLACE VIEW _selpred.signal_catalog AS
SELECT
    run_id,
    name_id,
    CASE
        WHEN origin = 'stored' AND count(*) OVER (PARTITION BY run_id, name) > 1 THEN 'raw:' || name
        ELSE name
    END AS name,
    origin
FROM _selpred.signal_names;
