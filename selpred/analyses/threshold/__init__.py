"""The `threshold` verb."""
