"""The Python API: `Store`, with one method per verb, and `Result`."""
