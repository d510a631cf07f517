-- The items outside train that all of some runs have: those that `sample` draws from.
SELECT item FROM _selpred.outcome_rows
WHERE run_id IN (SELECT unnest($runs::INTEGER[])) AND split IS DISTINCT FROM 'train'
GROUP BY item
HAVING count(DISTINCT run_id) = len($runs::INTEGER[])
