-- Every verdict of a judge's run, and every label on its answers.
SELECT prediction FROM _selpred.outcomes WHERE run_id = $run AND prediction IS NOT NULL
UNION
SELECT label FROM _selpred.labels
WHERE dataset_id = $dataset AND answers = $answers AND label <> 'UNKNOWN'
