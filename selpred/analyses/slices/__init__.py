"""The `slices` verb."""
