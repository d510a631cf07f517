"""Details files of lighteval: a run for each task, and one for the subsets of a benchmark."""
