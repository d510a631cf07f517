"""Scores and calibration of probabilistic forecasts."""
