"""Analyses: one sample reader, one metric registry and one bootstrap serve them all."""
