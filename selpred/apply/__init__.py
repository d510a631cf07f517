"""A policy's decisions on new rows."""
