-- Ranges of items, from low up to but not including high, that each hold about 125,000 labels of
-- some answers. Resolving votes a range at a time bounds its memory. With no labels there is none.
WITH own AS NOT MATERIALIZED (
    SELECT item FROM _selpred.labels WHERE dataset_id = $dataset_id AND answers = $name
), cuts AS (
    SELECT min(item) AS cut FROM own
    UNION
    SELECT max(item) || '~' FROM own
    UNION
    SELECT item FROM own WHERE hash(item) % 2500 = 0
    QUALIFY row_number() OVER (ORDER BY item) % 50 = 0
)
SELECT cut AS low, lead(cut) OVER (ORDER BY cut) AS high FROM cuts
QUALIFY high IS NOT NULL
ORDER BY low
