"""Estimates, paired differences, intervals and corrections for multiplicity."""
