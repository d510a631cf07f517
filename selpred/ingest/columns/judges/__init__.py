"""Tables of a judge's verdicts, and of human labels."""
