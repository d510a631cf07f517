-- Private. One row per answer that has any label. The label with the most votes wins, and a tie has
-- none. inclusion_prob is the largest that the answer's labels state, or null if they state none.
CREATE OR REPLACE VIEW _selpred.label_resolutions AS
WITH tallies AS (
    SELECT dataset_id, answers, item, repeat, label, count(*) AS votes
    FROM _selpred.latest_labels
    GROUP BY ALL
), leaders AS (
    SELECT dataset_id, answers, item, repeat, min(label) AS leader, count(*) AS n_leaders,
        min(votes) AS most_votes, min(all_votes) AS n_votes
    FROM (
        SELECT *, sum(votes) OVER answer AS all_votes FROM tallies
        WINDOW answer AS (PARTITION BY dataset_id, answers, item, repeat)
        QUALIFY votes = max(votes) OVER answer
    )
    GROUP BY ALL
), labelled AS (
    SELECT dataset_id, answers, item, repeat, max(inclusion_prob) AS inclusion_prob
    FROM _selpred.labels
    GROUP BY ALL
)
SELECT
    dataset_id,
    answers,
    item,
    repeat,
    CASE WHEN n_leaders = 1 THEN leader END AS label,
    CASE WHEN n_leaders = 1 THEN 'resolved' WHEN n_leaders > 1 THEN 'tied' ELSE 'no votes' END
        AS resolution,
    inclusion_prob,
    coalesce(most_votes, 0)::INTEGER AS most_votes,
    coalesce(n_votes, 0)::INTEGER AS n_votes
FROM labelled
LEFT JOIN leaders USING (dataset_id, answers, item, repeat);
