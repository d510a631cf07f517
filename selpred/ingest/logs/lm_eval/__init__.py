"""Output of lm-evaluation-harness, and of its fork lmms-eval."""
