"""The `rank` verb."""
