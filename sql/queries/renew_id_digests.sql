-- Digest anew the ids of the runs that meet the condition `runs`.
DELETE FROM _selpred.id_digests WHERE {runs};
INSERT INTO _selpred.id_digests
SELECT run_id, count(item) || ' ' || coalesce(sum(hash(hash(item, repeat, row_index))), 0)
FROM (SELECT run_id FROM _selpred.runs WHERE {runs})
LEFT JOIN (FROM _selpred.outcomes WHERE {runs}) USING (run_id)
GROUP BY run_id
