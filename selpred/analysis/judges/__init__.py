"""LLM judges: their verdicts set against human labels."""
