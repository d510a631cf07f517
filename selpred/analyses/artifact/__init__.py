"""The `artifact` verb."""
