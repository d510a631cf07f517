"""Statistics under reweighted groups: the bootstrap, its intervals, and influence functions."""
