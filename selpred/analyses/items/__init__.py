"""The verbs that list outcomes, and estimate nothing: `items` and `diff`."""
