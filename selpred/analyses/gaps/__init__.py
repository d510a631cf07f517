"""The `gaps` verb."""
