"""Stage 1: bytes to tables whose columns have no meaning yet. One reader per file format."""
