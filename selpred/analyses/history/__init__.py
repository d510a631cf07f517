"""The `history` verb."""
