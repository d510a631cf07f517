-- Give outcomes the scores in _scores, after recording those that they had.
INSERT INTO _selpred.truth_changes
SELECT
    run_id, row_index, {now}, new.source,
    old.status, old.truth, old.truth_value, old.correct, old.loss,
    new.truth, new.correct
FROM _scores AS new
JOIN (FROM _selpred.outcomes WHERE {runs}) AS old USING (run_id, row_index);

UPDATE _selpred.stored_outcomes AS old
SET status = new.status, truth = new.truth, truth_value = new.truth_value, correct = new.correct,
    loss = new.loss
FROM _scores AS new
WHERE old.run_id = new.run_id AND old.row_index = new.row_index
