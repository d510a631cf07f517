-- Private. One row per answered or abstained outcome of a run, with a signal's value.
-- As in selpred itself, an answered outcome without a value is an error.
CREATE OR REPLACE MACRO _selpred.scored(run_name, signal_name) AS TABLE
WITH _given AS (
    SELECT
        _selpred.run_id_of(run_name) AS _run_id,
        run_name AS _run,
        signal_name AS _signal
),
wanted AS (
    SELECT unnest(
        CASE
            WHEN regexp_full_match(_signal, 'secondary:[^+]+\+.+:(average|product)') THEN [
                regexp_extract(_signal, '^secondary:([^+]+)', 1),
                regexp_extract(_signal, '\+(.+):\w+$', 1)
            ]
            ELSE [_signal]
        END
    ) AS part
    FROM _given
),
found AS (
    SELECT c.run_id, c.name_id
    FROM wanted
    JOIN _selpred.signal_catalog AS c
        ON c.name = wanted.part OR (c.origin = 'stored' AND 'raw:' || c.name = wanted.part)
    WHERE c.run_id = (SELECT _run_id FROM _given)
),
combined AS (
    SELECT
        v.row_index,
        CASE
            WHEN count(v.value) < (SELECT count(*) FROM wanted) THEN NULL
            WHEN (SELECT _signal FROM _given) LIKE 'secondary:%:product' THEN min(v.value) * max(v.value)
            ELSE sum(v.value) / count(*)
        END AS value
    FROM _selpred.signal_values AS v
    JOIN found USING (run_id, name_id)
    GROUP BY v.row_index
)
SELECT
    o.item,
    o.repeat,
    o.group_id,
    o.status = 'answered' AS answered,
    o.correct,
    o.loss,
    CASE
        WHEN o.status = 'abstained' THEN NULL
        WHEN s.value IS NOT NULL THEN s.value
        ELSE error(concat(
            'signal "', _signal, '" is absent or null on item "', o.item, '" of run "', _run,
            '"; the view signals shows what was recorded'
        ))
    END AS value
FROM _selpred.outcome_rows AS o
JOIN _given ON o.run_id = _run_id
LEFT JOIN combined AS s USING (row_index)
WHERE o.status IN ('answered', 'abstained');
