"""The `evaluate` verb."""
