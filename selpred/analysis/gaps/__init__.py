"""`gaps`: the cohorts that need more cases or a better model."""
