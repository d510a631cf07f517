"""The `judge` verb."""
