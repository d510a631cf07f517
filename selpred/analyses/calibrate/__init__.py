"""The `calibrate` verb."""
