-- For each outcome from $first to $last, one digest of all that `rows` says of it.
SELECT row_index, bit_xor(hash(hash({compared}))) AS digest
FROM {rows}
WHERE row_index BETWEEN $first AND $last
GROUP BY row_index
