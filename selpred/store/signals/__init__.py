"""A run's signals by name: recorded, derived, calibrated and transformed."""
