"""Stage 2: cells to numbers, text and times."""
