"""The `sample` verb."""
