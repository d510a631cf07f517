-- Add the past truths that an attached store has for the runs $names, whose rows both stores hold.
INSERT INTO _selpred.truth_changes
SELECT ours.run_id, here.row_index, c.* EXCLUDE (run_id, row_index)
FROM {database}._selpred.truth_changes AS c
JOIN {database}._selpred.runs AS theirs USING (run_id)
JOIN {database}._selpred.outcomes AS there USING (run_id, row_index)
JOIN _selpred.runs AS ours ON ours.name = theirs.name
JOIN _selpred.outcomes AS here
    ON here.run_id = ours.run_id AND here.item = there.item AND here.repeat = there.repeat
WHERE ours.name IN $names::VARCHAR[]
EXCEPT
FROM _selpred.truth_changes
