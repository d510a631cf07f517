-- The first row of `new` that differs from the row of `old` that _pairs matches it with.
SELECT new_row
FROM (
    SELECT new_row, hash({compared}) AS digest FROM {new} JOIN _pairs ON row_index = new_row
    UNION ALL
    SELECT new_row, hash({compared}) FROM {old} JOIN _pairs ON row_index = old_row
)
GROUP BY new_row, digest
HAVING count(*) = 1
ORDER BY new_row
LIMIT 1
