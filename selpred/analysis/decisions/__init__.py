"""The ship decision: calibrators, certified thresholds, and the policies that carry them."""
