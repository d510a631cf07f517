"""Limits on input, well above real use. Past one, an import is refused at once."""

MIB = 1 << 20

# One line of a table, or one record of a JSON document.
MAX_RECORD_BYTES = 64 * MIB
# Arrays and objects inside each other.
MAX_DEPTH = 100
# Columns of a table, or distinct paths among JSON records.
MAX_COLUMNS = 10_000
# What a compressed file, or standard input, may expand to.
MAX_DECOMPRESSED_BYTES = 64 << 30
# Past the floor, a file may expand this many times at most. Real data stays far below.
MAX_EXPANSION = 500
EXPANSION_FLOOR_BYTES = 256 * MIB
# A workbook is read whole, so its unpacked size is what it costs in memory.
MAX_WORKBOOK_BYTES = 1 << 30
# Runs in one import. More than this is a --run-by on an id column.
MAX_RUNS = 10_000
MAX_ROWS_PER_RUN = 2**31 - 1

# Text longer than this is free text, not a tag.
MAX_TAG_LENGTH = 100
# The rows in a batch, for readers that build batches record by record.
BATCH_ROWS = 50_000


def allowed_expansion(compressed_bytes: int) -> int:
    """How many bytes compressed data of this size may expand to."""
    allowed = max(EXPANSION_FLOOR_BYTES, compressed_bytes * MAX_EXPANSION)
    return min(allowed, MAX_DECOMPRESSED_BYTES)
