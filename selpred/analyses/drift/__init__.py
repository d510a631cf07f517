"""The `drift` verb."""
