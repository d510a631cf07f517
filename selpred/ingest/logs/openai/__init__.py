"""Output of the OpenAI API, and of the servers that copy its formats."""
