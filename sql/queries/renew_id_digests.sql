-- Digest anew the ids of the runs that meet the condition `runs`.
DELETE FROM _selpred.id_digests WHERE {runs};
INSERT INTO _selpred.id_digests
SELECT run_id, coalesce(digest, '0 0')
FROM (SELECT run_id FROM _selpred.runs WHERE {runs})
LEFT JOIN (
    SELECT
        run_id,
        count(*) || ' ' || sum(hash(hash(item_text, item_number, repeat, row_index))) AS digest
    FROM _selpred.stored_outcomes
    WHERE {runs}
    GROUP BY run_id
) USING (run_id)
