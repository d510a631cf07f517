"""Logs and eval sets of Inspect AI."""
